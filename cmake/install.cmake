# What `cmake --install` installs. ./dev package adds the libraries that Troupe needs, in lib/troupe.

include(CMakePackageConfigHelpers)

set(binaries troupe troupe_program)
if(TROUPE_WITH_CUDA)
  list(APPEND binaries troupe_cuda)
  install(TARGETS troupe_cuda LIBRARY DESTINATION lib)
endif()
if(TARGET troupe_parquet)
  list(APPEND binaries troupe_parquet)
  install(TARGETS troupe_parquet LIBRARY DESTINATION lib)
endif()
# The link path lacks the folders that the compiler searches by itself, such as a conda environment's.
set_target_properties(${binaries} PROPERTIES
  INSTALL_RPATH "$ORIGIN/../lib;${troupe_dependencies}" INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS troupe_program RUNTIME DESTINATION bin)
install(TARGETS troupe EXPORT troupe LIBRARY DESTINATION lib INCLUDES DESTINATION include)

install(DIRECTORY src/troupe DESTINATION include
  FILES_MATCHING PATTERN *.hpp PATTERN *.def PATTERN detail EXCLUDE PATTERN hub EXCLUDE)
install(FILES src/troupe/train/detail/foreign.hpp DESTINATION include/troupe/train/detail)

configure_package_config_file(cmake/troupe-config.cmake.in troupe-config.cmake INSTALL_DESTINATION lib/cmake/troupe)
write_basic_package_version_file(troupe-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT troupe NAMESPACE troupe:: FILE troupe-targets.cmake DESTINATION lib/cmake/troupe)
install(FILES ${PROJECT_BINARY_DIR}/troupe-config.cmake ${PROJECT_BINARY_DIR}/troupe-config-version.cmake
  DESTINATION lib/cmake/troupe)

# Laid out as in the checkout, so that the manual's links to these hold.
install(FILES README.md CHANGELOG.md LICENSE DESTINATION share/troupe)
install(DIRECTORY adapters docs examples DESTINATION share/troupe PATTERN data EXCLUDE PATTERN build EXCLUDE)
install(DIRECTORY cluster/deploy DESTINATION share/troupe/cluster USE_SOURCE_PERMISSIONS)
