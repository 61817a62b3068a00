# What the LibTorch adapter is checked against: by ./dev lint and by ./dev test-package.
channels:
  - conda-forge
dependencies:
  - libtorch=2.13=cpu_generic*
