# The same tree goes under a C++ prefix and into the wheel, so everything in it is relocatable.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

file(RELATIVE_PATH bin_to_lib "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
set_target_properties(einforge_command PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
install(TARGETS einforge_command)
set_target_properties(einforge PROPERTIES INSTALL_RPATH "$ORIGIN")
install(FILES ${einforge_bundled} TYPE LIB)

# DLPack's header has a folder of its own, so that it replaces no other copy under the prefix.
set(third_party "${CMAKE_INSTALL_INCLUDEDIR}/einforge/third_party")
install(DIRECTORY include/einforge TYPE INCLUDE)
install(FILES "${dlpack_folder}/dlpack/dlpack.h" DESTINATION "${third_party}/dlpack")
install(TARGETS einforge EXPORT einforge
        INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}" "${third_party}")

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/einforge")
write_basic_package_version_file(einforgeConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT einforge NAMESPACE einforge:: FILE einforgeConfig.cmake
        DESTINATION "${package_folder}")
install(FILES "${PROJECT_BINARY_DIR}/einforgeConfigVersion.cmake" DESTINATION "${package_folder}")

if(EINFORGE_BUILD_PYTHON)
  # libtvm_ffi is not on this path: `import tvm_ffi` has loaded it, and there must be only one.
  set_target_properties(einforge_ffi PROPERTIES INSTALL_RPATH "$ORIGIN")
  install(TARGETS einforge_ffi LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}")
endif()
