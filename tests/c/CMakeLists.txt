# The public headers, from strict C99.
enable_language(C)
find_package(Threads REQUIRED)

file(GLOB tests CONFIGURE_DEPENDS test_*.c)
foreach(source IN LISTS tests)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_compile_options(${name} PRIVATE -std=c99 -pedantic -D_POSIX_C_SOURCE=200809L)
  target_link_libraries(${name} PRIVATE alnico Threads::Threads)
  add_test(NAME ${name} COMMAND ${name})
endforeach()
