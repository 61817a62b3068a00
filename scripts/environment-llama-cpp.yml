# What ./dev round-trip runs exported GGUF files with.
channels:
  - conda-forge
dependencies:
  - llama.cpp=9222=cpu*
