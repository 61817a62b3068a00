# What ./dev fuzz needs besides environment.yml.
channels:
  - conda-forge
dependencies:
  - clang-22
  - compiler-rt22 # libFuzzer and the sanitizers.
  - llvm-openmp # Only so that the project configures.
  - llvm-tools-22 # Puts names to a report's addresses.
