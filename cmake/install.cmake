# The library, its headers, a CMake package and a pkg-config file. All paths in them are relative, so
# the prefix may move. In a wheel, the prefix is the package's folder.
if(ALNICO_PYTHON)
  set(CMAKE_INSTALL_LIBDIR lib)
endif()
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME library)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/alnico)

install(TARGETS alnico EXPORT alnico
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR} ${CMAKE_INSTALL_INCLUDEDIR}/alnico)
if(ALNICO_PYTHON AND NOT APPLE)
  # Programs that were linked to libalnico.so.0 find an empty library, which loads the real one.
  file(CONFIGURE OUTPUT empty.cpp CONTENT "")
  add_library(alnico_forwarder MODULE ${PROJECT_BINARY_DIR}/empty.cpp)
  target_link_libraries(alnico_forwarder PRIVATE alnico)
  target_link_options(alnico_forwarder PRIVATE LINKER:--no-as-needed)
  set_target_properties(alnico_forwarder PROPERTIES OUTPUT_NAME alnico SUFFIX .so.0
                        INSTALL_RPATH $ORIGIN)
  add_dependencies(_core alnico_forwarder)
  install(TARGETS alnico_forwarder LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
install(DIRECTORY csrc/include/alnico TYPE INCLUDE)

install(EXPORT alnico NAMESPACE alnico:: FILE alnicoConfig.cmake DESTINATION ${package})
write_basic_package_version_file(alnicoConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/alnicoConfigVersion.cmake DESTINATION ${package})

file(RELATIVE_PATH headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/alnico.pc.in alnico.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/alnico.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
