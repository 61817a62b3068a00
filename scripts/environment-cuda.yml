# The CUDA toolkit for a machine that has a GPU but none of its own. ./dev adds the cuda-version that the driver runs.
channels:
  - conda-forge
dependencies:
  - cuda-nvcc-impl # nvcc without a host compiler, which environment.yml has.
  - cuda-cudart-dev
  - cuda-driver-dev
  - cuda-nvrtc-dev
  - libcublas-dev
  - libcurand-dev # Clang, and so clang-tidy, includes one of its headers.
  - cudnn=9
  - nccl
