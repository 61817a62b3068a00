# Neither check needs a GPU.
if(TROUPE_WITH_CUDA)
  set(cuda ${PROJECT_SOURCE_DIR}/backends/cuda)
  troupe_test(nvrtc SOURCES *.cpp ${cuda}/generate.cpp ${cuda}/source.cpp LINKS troupe CUDA::nvrtc)
  target_include_directories(nvrtc_test PRIVATE ${PROJECT_BINARY_DIR}/backends/generated)

  # The one kernel that fills a whole SM has to compile for GPUs with small ones too.
  add_library(loss_for_small_gpus OBJECT ${cuda}/loss.cu)
  set_target_properties(loss_for_small_gpus PROPERTIES CUDA_ARCHITECTURES 86-real EXPORT_COMPILE_COMMANDS OFF)
  target_include_directories(loss_for_small_gpus SYSTEM PRIVATE $<TARGET_PROPERTY:troupe_cuda,INCLUDE_DIRECTORIES>)
  target_compile_options(loss_for_small_gpus PRIVATE $<TARGET_PROPERTY:troupe_cuda,COMPILE_OPTIONS>)
  target_link_libraries(loss_for_small_gpus PRIVATE troupe_settings)
endif()
