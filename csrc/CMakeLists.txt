find_package(Threads REQUIRED)

# One object library for each layer, made of every source file in its folder. Most of a file's time
# goes into the headers and templates that all of them use, so they are compiled a dozen at a time.
# Names in their unnamed namespaces must therefore differ within a folder.
function(alnico_layer name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_library(${name} OBJECT ${sources})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/csrc)
  target_link_libraries(${name} PUBLIC Threads::Threads)
  target_compile_options(${name} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-semantic-interposition>)
  target_link_libraries(alnico PRIVATE ${name})
  add_dependencies(alnico_objects ${name})
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 12)
  # GCC then takes each file for a header, in which types of unnamed namespaces would be suspect.
  target_compile_options(${name} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endfunction()

add_custom_target(alnico_objects) # For a cross build that cannot link.
add_library(alnico SHARED)
add_library(alnico::alnico ALIAS alnico)
if(NOT ALNICO_PYTHON) # A wheel cannot hold the link, and would hold the library twice.
  set_target_properties(alnico PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR})
endif()
foreach(folder include include/alnico)
  target_include_directories(alnico INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/csrc/${folder}>)
endforeach()

if(APPLE)
  # A list of what to export would match the hidden inline functions too, with a warning for each.
  foreach(pattern __ZSt* __ZNSt* __ZNKSt* __ZT?NSt* __Z*8nlohmann*)
    target_link_options(alnico PRIVATE "LINKER:-unexported_symbol,${pattern}")
  endforeach()
else()
  # Worker threads outlive any caller, so the library stays loaded.
  set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
  target_link_options(alnico PRIVATE "LINKER:--version-script=${exports}" LINKER:-z,nodelete)
  set_target_properties(alnico PROPERTIES LINK_DEPENDS ${exports})
endif()

alnico_layer(alnico_core core)
file(GLOB os_sources CONFIGURE_DEPENDS core/os/*.cpp)
target_sources(alnico_core PRIVATE ${os_sources})
target_link_libraries(alnico_core PRIVATE alnico_json)
alnico_layer(alnico_ir ir)
alnico_layer(alnico_ops ops)
# Most of this layer runs once for each node of a graph, so only what eager calls lean on is
# optimised for speed.
target_compile_options(alnico_ops PRIVATE $<$<CONFIG:Release>:-Os>)
set_source_files_properties(ops/elementwise.cpp ops/joining.cpp ops/shape.cpp ops/subscript.cpp
                            PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
alnico_layer(alnico_passes passes)
add_subdirectory(backends/cpu)
add_subdirectory(backends/cuda)
add_subdirectory(backends/metal)
alnico_layer(alnico_runtime runtime)
target_link_libraries(alnico_runtime PRIVATE alnico_json)
alnico_layer(alnico_capi capi)
target_include_directories(alnico_capi PUBLIC include)
# MNN's API has a `Tensor` of its own, which the other files must not see.
file(GLOB own_api capi/*.cpp)
file(GLOB mnn_api capi/mnn_*.cpp)
set_source_files_properties(${own_api} PROPERTIES UNITY_GROUP own)
set_source_files_properties(${mnn_api} PROPERTIES UNITY_GROUP mnn)
set_target_properties(alnico_capi PROPERTIES UNITY_BUILD_MODE GROUP)
target_compile_definitions(alnico_capi PRIVATE ALNICO_VERSION="${PROJECT_VERSION}")

if(ALNICO_PYTHON)
  add_subdirectory(bindings)
endif()
