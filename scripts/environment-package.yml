# What ./dev package and ./dev test-package need besides environment.yml.
channels:
  - conda-forge
dependencies:
  - bubblewrap # Hides the checkout and the build's environment from a test.
  - patchelf
  - python=3.11
  - xz
