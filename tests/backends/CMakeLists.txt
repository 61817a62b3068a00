# NVRTC needs no GPU.
if(TROUPE_WITH_CUDA)
  troupe_test(nvrtc SOURCES *.cpp ${PROJECT_SOURCE_DIR}/backends/cuda/generate.cpp LINKS troupe CUDA::nvrtc)
endif()
