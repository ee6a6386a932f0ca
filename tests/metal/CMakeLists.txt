# On Linux, the Metal back end and the stand-in that it runs against form one library. Loading that
# beside libalnico adds the device. It is never installed.
if(APPLE)
  set(metal "-framework CoreGraphics" "-framework Foundation" "-framework Metal")
else()
  find_package(Python REQUIRED COMPONENTS Interpreter)
  find_path(GNUSTEP_HEADERS Foundation/Foundation.h PATH_SUFFIXES GNUstep REQUIRED)
  execute_process(COMMAND gcc -print-file-name=include
                  OUTPUT_VARIABLE objc_headers OUTPUT_STRIP_TRAILING_WHITESPACE)
  set(apple ${PROJECT_SOURCE_DIR}/third_party/apple)

  file(GLOB_RECURSE sources CONFIGURE_DEPENDS
       ${PROJECT_SOURCE_DIR}/csrc/backends/metal/*.mm stand_in/*.mm stand_in/*.cpp)
  add_library(metal_stand_in SHARED ${sources})
  target_include_directories(metal_stand_in PRIVATE ${PROJECT_SOURCE_DIR}/csrc)
  target_include_directories(metal_stand_in PUBLIC ${apple}/frameworks)
  target_include_directories(metal_stand_in SYSTEM PUBLIC ${apple}/gnustep ${GNUSTEP_HEADERS})
  target_compile_options(metal_stand_in PUBLIC "$<$<COMPILE_LANGUAGE:OBJCXX>:-O0;-fobjc-runtime=gcc;\
-fblocks;-fconstant-string-class=NSConstantString;-idirafter${objc_headers};-Werror=objc-method-access>")
  target_precompile_headers(metal_stand_in PRIVATE
                            $<$<COMPILE_LANGUAGE:OBJCXX>:${PROJECT_SOURCE_DIR}/csrc/backends/metal/objc.h>)
  set_source_files_properties(stand_in/mpsgraph.mm stand_in/support.mm
                              PROPERTIES COMPILE_OPTIONS -O1 SKIP_PRECOMPILE_HEADERS ON)
  target_compile_definitions(metal_stand_in PRIVATE STAND_IN_PYTHON="${Python_EXECUTABLE}"
                             STAND_IN_SCRIPT="${CMAKE_CURRENT_SOURCE_DIR}/stand_in/mpsgraph.py")
  # GNUstep has a _Block_copy of its own, which loses C++ captures, so the real one comes first.
  target_link_libraries(metal_stand_in PUBLIC BlocksRuntime gnustep-base objc
                        PRIVATE alnico alnico_json)
  target_link_options(metal_stand_in PRIVATE LINKER:--no-undefined)
  set(metal metal_stand_in)

  # The C tensor API, on that device.
  add_test(NAME test_tensor_c_on_metal COMMAND test_tensor_c)
  set_tests_properties(test_tensor_c_on_metal PROPERTIES
                       ENVIRONMENT LD_PRELOAD=$<TARGET_FILE:metal_stand_in>)
endif()

add_executable(test_metal test_metal.mm)
target_link_libraries(test_metal PRIVATE alnico ${metal})
add_test(NAME test_metal COMMAND test_metal)
set_tests_properties(test_metal PROPERTIES SKIP_RETURN_CODE 77)
