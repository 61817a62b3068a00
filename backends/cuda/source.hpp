#pragma once

#include <string>

namespace troupe::cuda {

/// CUDA source with one kernel. It may include the files of nvrtc/. Nothing here needs a GPU.
struct Source {
  std::string text;
  bool approximate = false;  ///< Trade the last bits of division and of functions such as exp for speed.
  bool contract = true;      ///< The compiler may round a product and a sum as one, where it sees fit.
  bool only_hopper = false;  ///< It has instructions that later GPUs lack.

  /// All that the result of `compile` depends on, but for NVRTC's version.
  std::string describe(int architecture) const;

  /// The machine code, for an architecture such as 90.
  std::string compile(int architecture) const;
};

}  // namespace troupe::cuda
