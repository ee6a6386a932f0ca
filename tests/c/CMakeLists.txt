# The public headers, from strict C99.
enable_language(C)
find_package(Threads REQUIRED)

file(GLOB tests CONFIGURE_DEPENDS test_*.c)
foreach(source IN LISTS tests)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_compile_options(${name} PRIVATE -std=c99 -pedantic -D_POSIX_C_SOURCE=200809L)
  target_link_libraries(${name} PRIVATE alnico Threads::Threads)
  if(ALNICO_SANITIZE) # The library needs the C++ half of their run-time libraries.
    set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
  endif()
  add_test(NAME ${name} COMMAND ${name})
endforeach()

if(CMAKE_CROSSCOMPILING)
  return()
endif()

# An outside project, against what a plain `cmake --install` gives.
set(prefix ${CMAKE_CURRENT_BINARY_DIR}/prefix)
add_test(NAME install
         COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --component library --prefix ${prefix})
add_test(NAME outside_project
         COMMAND ${CMAKE_CTEST_COMMAND} --build-and-test ${CMAKE_CURRENT_SOURCE_DIR}/outside outside
                 --build-generator ${CMAKE_GENERATOR} --build-options -DCMAKE_PREFIX_PATH=${prefix}
                 --test-command ${CMAKE_CTEST_COMMAND} --output-on-failure --no-tests=error)
set_tests_properties(install PROPERTIES FIXTURES_SETUP installed)
set_tests_properties(outside_project PROPERTIES FIXTURES_REQUIRED installed)
