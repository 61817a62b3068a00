# What the wheel is tested beside. PyTorch's own wheels bring 5 GB of CUDA with them; pip adds pytorch.txt to this one.
channels:
  - conda-forge
dependencies:
  - pip
  - python=3.12
  - pytorch=2.13=cpu_generic*
