cmake_minimum_required(VERSION 3.16)
project(alnico_examples LANGUAGES C)

find_package(alnico REQUIRED)
foreach(example classify_digit generate_tokens)
  add_executable(${example} ${example}.c)
  target_link_libraries(${example} PRIVATE alnico::alnico)
endforeach()
