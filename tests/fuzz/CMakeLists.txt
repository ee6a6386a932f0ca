# Every build of the tests compiles the target, so that it keeps up with the library.
add_library(fuzz_load_target OBJECT load.cpp)
target_include_directories(fuzz_load_target PRIVATE ${PROJECT_SOURCE_DIR}/csrc)
target_link_libraries(fuzz_load_target PUBLIC alnico alnico_json)
if(NOT ALNICO_FUZZ)
  return()
endif()

# Coverage guides the fuzzer through the loader, the shape rules and the compiler. In the kernels it
# would only slow them down.
foreach(layer core ir ops passes runtime cpu)
  target_compile_options(alnico_${layer} PRIVATE -fsanitize=fuzzer-no-link)
endforeach()

add_executable(fuzz_load)
target_link_libraries(fuzz_load PRIVATE fuzz_load_target)
target_link_options(fuzz_load PRIVATE -fsanitize=fuzzer)
