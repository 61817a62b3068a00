#pragma once

#include "troupe/graph/detail/program.hpp"

namespace troupe::detail {

/// Where a program's temporaries and its kernels' scratch memory lie in one block.
struct Arena {
  static constexpr std::size_t alignment = 256;

  struct Block {
    std::size_t offset = 0;
    std::size_t bytes = 0;
    int first = 0;  ///< The first and last instruction that use it.
    int last = 0;
  };

  std::size_t bytes = 0;
  std::vector<Block> blocks;
  std::vector<int> block_of_value;    ///< -1 for a value that is not a temporary in use.
  std::vector<int> block_of_scratch;  ///< By instruction.
};

/// With `reuse`, blocks that never live at once may overlap, and an output may replace an input that dies.
/// `scratch` has the bytes that each instruction needs.
Arena lay_out(const Program& program, std::span<const std::size_t> scratch, bool reuse);

}  // namespace troupe::detail
