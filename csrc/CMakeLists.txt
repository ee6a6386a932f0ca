find_package(Threads REQUIRED)

# One object library for each layer, made of every source file in its folder.
function(alnico_layer name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_library(${name} OBJECT ${sources})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/csrc)
  target_link_libraries(${name} PUBLIC Threads::Threads)
  target_compile_options(${name} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-semantic-interposition>)
  target_link_libraries(alnico PRIVATE ${name})
  add_dependencies(alnico_objects ${name})
  if(ALNICO_PRECOMPILE AND NOT folder MATCHES "core|kernels")
    target_precompile_headers(${name} PRIVATE ${PROJECT_SOURCE_DIR}/csrc/ir/op.h)
  endif()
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
file(GLOB cold_ops ops/*.cpp)
list(FILTER cold_ops EXCLUDE REGEX "/(elementwise|joining|shape|subscript)\\.cpp$")
set_source_files_properties(${cold_ops} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)
alnico_layer(alnico_passes passes)
add_subdirectory(backends/cpu)
add_subdirectory(backends/cuda)
add_subdirectory(backends/metal)
alnico_layer(alnico_runtime runtime)
target_link_libraries(alnico_runtime PRIVATE alnico_json)
alnico_layer(alnico_capi capi)
target_include_directories(alnico_capi PUBLIC include)
target_compile_definitions(alnico_capi PRIVATE ALNICO_VERSION="${PROJECT_VERSION}")

if(ALNICO_PYTHON)
  add_subdirectory(bindings)
endif()
