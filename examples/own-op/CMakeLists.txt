add_executable(own-op main.cpp)
target_link_libraries(own-op PRIVATE troupe::troupe troupe_settings)
if(TROUPE_WITH_CUDA)
  target_sources(own-op PRIVATE kernels.cu)
  target_compile_definitions(own-op PRIVATE WITH_CUDA)
  # So that the program also starts on a machine without NVIDIA's libraries.
  set_target_properties(own-op PROPERTIES CUDA_RUNTIME_LIBRARY Static)
endif()
add_test(NAME own-op COMMAND own-op)
