if(TROUPE_WITH_CUDA)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS cuda/*.cpp cuda/*.cu)
  target_sources(troupe_cuda PRIVATE ${sources})
endif()
