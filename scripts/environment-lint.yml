# What ./dev lint needs. Versions are fixed so that a new release does not fail an unchanged tree.
channels:
  - conda-forge
dependencies:
  - clang-22 # The preprocessor and the built-in headers that clang-tidy lacks.
  - clang-format=22
  - clang-tools=22
  - mypy=2.3
  - python=3.11
  - ruff=0.16
  - shellcheck=0.11
