cmake_minimum_required(VERSION 3.25)
project(alnico VERSION 0.1.0 LANGUAGES CXX)

option(ALNICO_WERROR "Treat warnings as errors" OFF)
option(ALNICO_TESTS "Build the C and C++ tests" OFF)
option(ALNICO_FUZZ "Build the fuzz target (needs Clang)" OFF)
set(ALNICO_SANITIZE "" CACHE STRING "Sanitisers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

# Kernels write FMA explicitly, so that results do not depend on what the compiler contracts.
add_compile_options(-Wall -Wextra -ffp-contract=off -fno-math-errno
                    $<$<BOOL:${ALNICO_WERROR}>:-Werror>)

if(ALNICO_SANITIZE)
  add_compile_options(-fsanitize=${ALNICO_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${ALNICO_SANITIZE})
endif()

add_subdirectory(third_party)
add_subdirectory(csrc)
include(cmake/install.cmake)

if(ALNICO_SANITIZE MATCHES address)
  set_source_files_properties(csrc/core/memory.cpp TARGET_DIRECTORY alnico_core
                              PROPERTIES COMPILE_DEFINITIONS ALNICO_GUARDED_BLOCKS)
endif()
if(ALNICO_SANITIZE)
  # The same headers would otherwise take half of such a build.
  foreach(layer ir ops passes runtime capi cpu cpu_bind cuda cuda_lower)
    target_precompile_headers(alnico_${layer} PRIVATE csrc/ir/graph.h <cmath> <complex>)
  endforeach()
endif()

if(ALNICO_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  if(NOT CMAKE_CROSSCOMPILING)
    add_subdirectory(tests/c)
  endif()
endif()
if(ALNICO_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
