cmake_minimum_required(VERSION 3.16)
project(classify_digit LANGUAGES C)

find_package(alnico REQUIRED)
add_executable(classify_digit classify_digit.c)
target_link_libraries(classify_digit PRIVATE alnico::alnico)
