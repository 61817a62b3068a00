# What the LibTorch adapter is checked against: its headers in ./dev lint, and all of it in ./dev test-package.
channels:
  - conda-forge
dependencies:
  - libtorch=2.13=cpu_generic*
