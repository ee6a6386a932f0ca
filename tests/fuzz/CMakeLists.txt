# Coverage guides the fuzzer through the loader, the shape rules and the compiler. In the kernels it
# would only slow them down.
foreach(layer core ir ops passes runtime cpu)
  target_compile_options(alnico_${layer} PRIVATE -fsanitize=fuzzer-no-link)
endforeach()

add_executable(fuzz_load load.cpp)
target_include_directories(fuzz_load PRIVATE ${PROJECT_SOURCE_DIR}/csrc)
target_link_libraries(fuzz_load PRIVATE alnico alnico_json)
target_link_options(fuzz_load PRIVATE -fsanitize=fuzzer)
