# The install rules. Nothing that they install depends on the architecture or names an absolute path.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(package_dir "${CMAKE_INSTALL_DATADIR}/cmake/fusegrad")

install(DIRECTORY include/fusegrad TYPE INCLUDE)
# Off the include path: a translation unit that included both forms would define everything twice.
install(FILES single_include/fusegrad.hpp DESTINATION "${CMAKE_INSTALL_DATADIR}/fusegrad")
# fusegrad::compiled is built by the project that links it.
install(DIRECTORY src DESTINATION "${CMAKE_INSTALL_DATADIR}/fusegrad")

install(TARGETS fusegrad EXPORT fusegradTargets INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(EXPORT fusegradTargets NAMESPACE fusegrad:: DESTINATION "${package_dir}")
write_basic_package_version_file("${PROJECT_BINARY_DIR}/to_install/fusegradConfigVersion.cmake"
                                 VERSION ${fusegrad_VERSION} COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
install(FILES cmake/fusegradConfig.cmake cmake/Components.cmake
              "${PROJECT_BINARY_DIR}/to_install/fusegradConfigVersion.cmake" DESTINATION "${package_dir}")

file(RELATIVE_PATH headers_from_pc "${CMAKE_INSTALL_FULL_DATADIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(cmake/fusegrad.pc.in to_install/fusegrad.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/to_install/fusegrad.pc" DESTINATION "${CMAKE_INSTALL_DATADIR}/pkgconfig")

# Not CMAKE_INSTALL_DOCDIR, which may carry a host project's name.
install(FILES README.md DESTINATION "${CMAKE_INSTALL_DATAROOTDIR}/doc/fusegrad")
install(DIRECTORY docs DESTINATION "${CMAKE_INSTALL_DATAROOTDIR}/doc/fusegrad")
