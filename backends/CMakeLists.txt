find_package(dnnl REQUIRED)
find_package(hwy REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

troupe_part(backends SOURCES backends.cpp cpu/*.cpp LINKS DNNL::dnnl hwy::hwy OpenMP::OpenMP_CXX)
# Our loops are compiled for AVX-512, AVX2, NEON and the baseline, and pick one at run time. Other targets would add
# compile time for nothing, and vectors of unknown size cannot be members of a struct.
target_compile_definitions(troupe_backends PRIVATE
  "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_SSE2|HWY_NEON_WITHOUT_AES|HWY_EMU128|HWY_SCALAR))")
# Else GCC keeps a branch around each division, and vectorises nothing.
set_source_files_properties(cpu/images/colours.cpp PROPERTIES COMPILE_OPTIONS -fno-trapping-math)

if(TROUPE_WITH_CUDA)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS cuda/*.cpp cuda/*.cu)
  target_sources(troupe_cuda PRIVATE ${sources})
  # What generated kernels include goes into the module as strings.
  file(GLOB included CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} cuda/nvrtc/*)
  set(table "")
  foreach(name IN LISTS included)
    file(READ ${PROJECT_SOURCE_DIR}/${name} text)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${name})
    string(APPEND table "{\"${name}\", R\"header(${text})header\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT generated/backends/cuda/headers.inc CONTENT "@table@" @ONLY)
  target_include_directories(troupe_cuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
  target_link_libraries(troupe_cuda PRIVATE CUDA::cublasLt CUDA::nvrtc ${CUDNN_LIBRARY})
  # cudnn-frontend takes long to optimise, and runs only while a plan is made.
  set_source_files_properties(cuda/fused_attention.cpp TARGET_DIRECTORY troupe_cuda PROPERTIES COMPILE_OPTIONS -O0)
endif()
