# The kernels need only the core, so they can be cross-compiled and tested without Python.
add_executable(kernel_tests main.cpp test_decoding.cpp test_factor64.cpp test_int8.cpp
                            test_math.cpp test_os.cpp test_products.cpp test_rows.cpp
                            test_sort.cpp test_typed.cpp)
target_link_libraries(kernel_tests PRIVATE alnico_core alnico_cpu_kernels alnico_simd)

if(TARGET alnico_simd_avx2)
  set(wide -mavx2 -mfma -DALNICO_WIDE_VECTORS -Wno-psabi)
  alnico_table(bf16 bf16.cpp avx512_on_avx2 ${wide})
  alnico_table(simd table.cpp avx512_on_avx2 ${wide} -DALNICO_TYPED_TABLE=typed_avx2
               -DALNICO_BF16_TABLE=bf16_avx512_on_avx2)
  target_link_libraries(kernel_tests PRIVATE alnico_simd_avx512_on_avx2 alnico_bf16_avx512_on_avx2)
endif()

add_test(NAME kernels COMMAND kernel_tests)
