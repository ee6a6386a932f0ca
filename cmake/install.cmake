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
install(DIRECTORY csrc/include/alnico TYPE INCLUDE)

install(EXPORT alnico NAMESPACE alnico:: FILE alnicoConfig.cmake DESTINATION ${package})
write_basic_package_version_file(alnicoConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/alnicoConfigVersion.cmake DESTINATION ${package})

file(RELATIVE_PATH headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/alnico.pc.in alnico.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/alnico.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
