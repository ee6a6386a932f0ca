# Compiles for Apple silicon with the Python package ziglang, and our own declarations of Apple's
# frameworks. Without those frameworks it cannot link, so build the target alnico_objects.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_INSTALL_NAME_TOOL true)
set(ALNICO_PRECOMPILE ON) # Reading the headers is nearly half of this build.

execute_process(COMMAND python3 -c "import ziglang; print(*ziglang.__path__)"
                OUTPUT_VARIABLE zig OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
set(apple ${CMAKE_CURRENT_LIST_DIR}/../third_party/apple)
foreach(language CXX OBJCXX)
  set(CMAKE_${language}_COMPILER ${zig}/zig c++ -target aarch64-macos.14.0)
  # Without -c, identifying the compiler would build all of libc++.
  set(CMAKE_${language}_FLAGS_INIT "-c -g0 -fno-sanitize=undefined")
  set(CMAKE_${language}_STANDARD_INCLUDE_DIRECTORIES ${apple}/frameworks ${apple}/darwin)
endforeach()
