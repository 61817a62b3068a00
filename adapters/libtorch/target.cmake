# troupe::libtorch, which is compiled in the user's project, against the LibTorch that it has found.
if(NOT TARGET troupe_libtorch)
  file(GLOB troupe_libtorch_sources ${CMAKE_CURRENT_LIST_DIR}/*.cpp)
  add_library(troupe_libtorch STATIC EXCLUDE_FROM_ALL ${troupe_libtorch_sources})
  add_library(troupe::libtorch ALIAS troupe_libtorch)
  target_include_directories(troupe_libtorch PUBLIC ${CMAKE_CURRENT_LIST_DIR} PRIVATE ${CMAKE_CURRENT_LIST_DIR}/../..)
  target_link_libraries(troupe_libtorch PUBLIC troupe::troupe torch)
  # PyTorch's wheel needs the NCCL of the wheel beside it, and the linker would find the machine's first.
  file(GLOB troupe_libtorch_wheels ${TORCH_INSTALL_PREFIX}/../nvidia/*/lib)
  list(TRANSFORM troupe_libtorch_wheels PREPEND "LINKER:-rpath-link,")
  target_link_options(troupe_libtorch INTERFACE ${troupe_libtorch_wheels})
  # As one source file, since nearly all of the time goes to LibTorch's headers.
  set_target_properties(troupe_libtorch PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 POSITION_INDEPENDENT_CODE ON)
endif()
