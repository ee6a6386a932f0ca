cmake_minimum_required(VERSION 3.25)
set(CMAKE_OSX_DEPLOYMENT_TARGET 14.0 CACHE STRING "The oldest macOS; the Metal back end needs 14")
project(alnico VERSION 0.1.0 LANGUAGES CXX)

option(ALNICO_WERROR "Treat warnings as errors" OFF)
option(ALNICO_TESTS "Build the C and C++ tests" OFF)
option(ALNICO_METAL_TESTS "Also those of Metal, on Linux against a stand-in" OFF)
option(ALNICO_FUZZ "Build the fuzz target (needs Clang)" OFF)
set(ALNICO_SANITIZE "" CACHE STRING "Sanitisers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_OBJCXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_UNITY_BUILD_RELOCATABLE ON) # So that ccache serves every checkout.
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

# Kernels write FMA explicitly, so that results do not depend on what the compiler contracts.
add_compile_options(-Wall -Wextra -ffp-contract=off -fno-math-errno
                    $<$<BOOL:${ALNICO_WERROR}>:-Werror>)

if(ALNICO_SANITIZE)
  add_compile_options(-fsanitize=${ALNICO_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${ALNICO_SANITIZE})
endif()

if(APPLE)
  if(CMAKE_OSX_ARCHITECTURES MATCHES ";")
    message(FATAL_ERROR "The kernels are chosen for one architecture, but ARCHFLAGS or "
                        "CMAKE_OSX_ARCHITECTURES names several: ${CMAKE_OSX_ARCHITECTURES}")
  endif()
  if(CMAKE_CXX_COMPILER_ID STREQUAL "AppleClang" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
    message(WARNING "alnico needs Xcode 16 or its Command Line Tools, so this build may fail")
  endif()
  enable_language(OBJCXX)
elseif(ALNICO_METAL_TESTS)
  find_program(CMAKE_OBJCXX_COMPILER NAMES clang++-19 clang++ REQUIRED)
  enable_language(OBJCXX)
endif()

add_subdirectory(third_party)
add_subdirectory(csrc)
include(cmake/install.cmake)

if(ALNICO_SANITIZE MATCHES address)
  set_source_files_properties(csrc/core/memory.cpp TARGET_DIRECTORY alnico_core
                              PROPERTIES COMPILE_DEFINITIONS ALNICO_GUARDED_BLOCKS)
endif()

if(ALNICO_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  add_subdirectory(tests/c)
  if(ALNICO_METAL_TESTS)
    add_subdirectory(tests/metal)
  endif()
endif()
if(ALNICO_TESTS OR ALNICO_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
