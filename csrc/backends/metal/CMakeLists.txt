# Only a build for macOS has more than the interface. On Linux, tests/metal builds the rest.
alnico_layer(alnico_metal .)

if(CMAKE_SYSTEM_NAME STREQUAL "Darwin" AND CMAKE_OSX_DEPLOYMENT_TARGET VERSION_GREATER_EQUAL 14)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.mm)
  target_sources(alnico_metal PRIVATE ${sources})
  target_compile_options(alnico_metal PRIVATE -fno-objc-arc -Werror=unguarded-availability-new)
  target_link_libraries(alnico_metal PRIVATE alnico_json)
  # Without CoreGraphics, a command-line process has no default Metal device.
  foreach(framework CoreGraphics Foundation Metal MetalPerformanceShaders MetalPerformanceShadersGraph)
    target_link_libraries(alnico PRIVATE "-framework ${framework}")
  endforeach()
endif()
