troupe_test(collective SOURCES *_test.cpp ranks.cpp memory_cpu.cpp LINKS troupe_base troupe_collective)

# The same tests of the Communicator over NCCL, with all ranks on one GPU.
if(TROUPE_WITH_CUDA)
  troupe_test(nccl SOURCES communicator_test.cpp ranks.cpp memory_cuda.cpp LINKS troupe CUDA::cudart)
  add_dependencies(nccl_test troupe_cuda)
endif()
