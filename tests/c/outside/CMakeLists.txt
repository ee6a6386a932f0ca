# Finds an installed alnico in both ways, and runs the tests of its C API with each.
cmake_minimum_required(VERSION 3.16)
project(outside LANGUAGES C)
enable_testing()

find_package(Threads REQUIRED)
find_package(alnico 0.1 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(FLAGS REQUIRED IMPORTED_TARGET alnico)

foreach(library alnico::alnico PkgConfig::FLAGS)
  string(MAKE_C_IDENTIFIER ${library} name)
  add_executable(${name} ../test_alnico.c)
  target_link_libraries(${name} PRIVATE ${library} Threads::Threads)
  add_test(NAME ${name} COMMAND ${name})
endforeach()
