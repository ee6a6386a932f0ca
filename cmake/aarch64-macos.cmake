# Compiles for Apple silicon on Linux, in one of two ways:
# - With MACOS_SDK naming a folder of Apple's SDK, Clang compiles against it and LLD links.
# - Without, the Python package ziglang compiles against our own declarations of Apple's frameworks.
#   That cannot link, so build the target alnico_objects.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES MACOS_SDK)
set(CMAKE_INSTALL_NAME_TOOL true)

if(MACOS_SDK)
  set(CMAKE_OSX_SYSROOT ${MACOS_SDK})
  find_program(clang NAMES clang++-19 clang++ REQUIRED NO_CMAKE_FIND_ROOT_PATH)
  foreach(language CXX OBJCXX)
    set(CMAKE_${language}_COMPILER ${clang})
    set(CMAKE_${language}_COMPILER_TARGET arm64-apple-macos14.0)
    # Clang would prefer the libc++ that is installed beside it.
    set(CMAKE_${language}_FLAGS_INIT "-stdlib++-isystem ${MACOS_SDK}/usr/include/c++/v1")
  endforeach()
  # Xcode's Clang, and not the SDK, has the function behind @available.
  foreach(kind SHARED MODULE)
    set(CMAKE_${kind}_LINKER_FLAGS_INIT "-fuse-ld=lld -Wl,-U,___isPlatformVersionAtLeast")
  endforeach()
  return()
endif()

execute_process(COMMAND python3 -c "import ziglang; print(*ziglang.__path__)"
                OUTPUT_VARIABLE zig OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
set(apple ${CMAKE_CURRENT_LIST_DIR}/../third_party/apple)
foreach(language CXX OBJCXX)
  set(CMAKE_${language}_COMPILER ${zig}/zig c++ -target aarch64-macos.14.0)
  # Without -c, identifying the compiler would build all of libc++.
  set(CMAKE_${language}_FLAGS_INIT "-c -g0 -fno-sanitize=undefined")
  set(CMAKE_${language}_STANDARD_INCLUDE_DIRECTORIES ${apple}/frameworks ${apple}/darwin)
endforeach()
