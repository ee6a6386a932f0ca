alnico_layer(alnico_cpu .)
alnico_layer(alnico_cpu_kernels kernels)
alnico_layer(alnico_cpu_linalg linalg)
alnico_layer(alnico_cpu_bind bind)
# At -O2, GCC vectorises only loops that need no remainder, and no choice between floats.
foreach(layer alnico_core alnico_cpu_kernels alnico_cpu_linalg alnico_cpu_bind)
  target_compile_options(${layer} PRIVATE
                         $<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic -fno-trapping-math>)
endforeach()

# Builds a file of simd/ for one instruction set, as the table `<prefix>_<name>`. Further arguments
# are flags.
function(alnico_table prefix file name)
  set(table ${prefix}_${name})
  add_library(alnico_${table} OBJECT ${PROJECT_SOURCE_DIR}/csrc/backends/cpu/simd/${file})
  target_include_directories(alnico_${table} PRIVATE ${PROJECT_SOURCE_DIR}/csrc)
  target_compile_definitions(alnico_${table} PRIVATE ALNICO_SIMD_TABLE=${table}
                                                     ALNICO_SIMD_NAME="${name}")
  target_compile_options(alnico_${table} PRIVATE ${ARGN})
  add_dependencies(alnico_objects alnico_${table})
endfunction()

set(processor ${CMAKE_SYSTEM_PROCESSOR})
if(CMAKE_OSX_ARCHITECTURES)
  set(processor ${CMAKE_OSX_ARCHITECTURES})
endif()
if(processor MATCHES "^(aarch64|arm64)$")
  set(sets neon)
  set(dot_sets neon_dot)
  set(bf16_sets neon_bf16)
elseif(processor MATCHES "^(x86_64|AMD64|amd64)$")
  set(sets baseline avx2 avx512)
  set(dot_sets avx_vnni avx512_vnni)
  set(bf16_sets avx512_bf16)
  set(matrix_sets amx)
else()
  set(sets baseline)
endif()
set(flags_avx2 -mavx2 -mfma -mf16c)
set(flags_avx512 -mavx512f -mavx512bw -mavx512dq -mfma)

add_library(alnico_simd INTERFACE)
# Adds a file's table for each of the sets that follow.
function(alnico_tables prefix file)
  foreach(set IN LISTS ARGN)
    alnico_table(${prefix} ${file} ${set} ${flags_${set}})
    target_sources(alnico_simd INTERFACE $<TARGET_OBJECTS:alnico_${prefix}_${set}>)
  endforeach()
endfunction()
alnico_tables(simd table.cpp ${sets})
alnico_tables(typed typed.cpp ${sets})
foreach(set IN LISTS sets)
  target_compile_definitions(alnico_simd_${set} PRIVATE ALNICO_TYPED_TABLE=typed_${set}
                                                        ALNICO_BF16_TABLE=bf16_${set})
endforeach()
if(TARGET alnico_simd_avx2)
  # GCC's usual allocator moves the microkernel's sums between registers, and no issue slot is spare.
  target_compile_options(alnico_simd_avx2 PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fira-algorithm=priority>)
endif()

# Products of int8 have tables of their own, since the instructions for them came later.
set(flags_avx_vnni ${flags_avx2} -mavxvnni)
set(flags_avx512_vnni ${flags_avx512} -mavx512vnni)
set(flags_neon_dot $<$<NOT:$<PLATFORM_ID:Darwin>>:-march=armv8.2-a+dotprod>) # Every Mac has them.
alnico_tables(int8 int8.cpp ${sets} ${dot_sets})
alnico_tables(quantized quantized.cpp ${sets} ${dot_sets})
foreach(set IN LISTS sets dot_sets)
  target_compile_definitions(alnico_int8_${set} PRIVATE ALNICO_QUANTIZED_TABLE=quantized_${set})
endforeach()

# So have products in bfloat16. The sets without an instruction for them emulate it.
set(flags_avx512_bf16 ${flags_avx512} -mavx512bf16)
set(flags_neon_bf16 -march=armv8.2-a+bf16)
if(APPLE)
  set(flags_neon_bf16 "SHELL:-Xclang -target-feature -Xclang +bf16") # Zig reads -march differently.
endif()
alnico_tables(bf16 bf16.cpp ${sets} ${bf16_sets})
# Intel's matrix units, and an emulation of their instructions for every machine.
set(flags_amx ${flags_avx512})
set(flags_emulated_amx -DALNICO_EMULATED_AMX)
alnico_tables(matrix amx.cpp emulated_amx ${matrix_sets})
target_link_libraries(alnico PRIVATE alnico_simd)
