include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/solkern)
install(TARGETS solkern EXPORT solkern-targets)
install(DIRECTORY include/solkern TYPE INCLUDE)
install(EXPORT solkern-targets NAMESPACE solkern:: FILE solkern-config.cmake
        DESTINATION ${package_dir})
write_basic_package_version_file(solkern-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/solkern-config-version.cmake DESTINATION ${package_dir})

solkern_install_highway(${CMAKE_INSTALL_LIBDIR}/solkern)
set_target_properties(solkern PROPERTIES INSTALL_RPATH "$ORIGIN/solkern")

if(TARGET solkern_command)
  set_target_properties(solkern_command PROPERTIES
                        INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR}/solkern")
  install(TARGETS solkern_command)
endif()
