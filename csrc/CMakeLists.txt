find_package(Threads REQUIRED)

# One object library for each layer, made of every source file in its folder.
function(alnico_layer name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_library(${name} OBJECT ${sources})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/csrc)
  target_link_libraries(${name} PUBLIC Threads::Threads)
  target_compile_options(${name} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-semantic-interposition>)
  target_link_libraries(alnico PRIVATE ${name})
endfunction()

add_library(alnico SHARED)
set_target_properties(alnico PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR})
target_include_directories(alnico PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})

alnico_layer(alnico_core core)
target_link_libraries(alnico_core PRIVATE alnico_json)
alnico_layer(alnico_ir ir)
alnico_layer(alnico_ops ops)
alnico_layer(alnico_passes passes)
add_subdirectory(backends/cpu)
alnico_layer(alnico_runtime runtime)

if(ALNICO_PYTHON)
  add_subdirectory(bindings)
endif()
