#pragma once

// A program is a graph in a line: what the passes rewrite and a plan runs.
//
// - A value is a block of memory, and an operand is a view of one. Reshapes, permutations, slices and broadcasts are
//   only views, so no instruction stands for them.
// - Until the pass `place`, each temporary is written by one instruction, whole and contiguously, and the stores come
//   last. So passes before it may move an instruction anywhere between its inputs' writers and its outputs' readers.
// - What a slot holds before the run and after it are two values in the same memory.

#include <map>
#include <optional>

#include "troupe/graph/detail/node.hpp"

namespace troupe::detail {

struct Value {
  enum class Kind : std::uint8_t { temporary, constant, slot_before, slot_after };

  Kind kind = Kind::temporary;
  std::size_t bytes = 0;  ///< Of a temporary.
  int slot = 0;
  Memory constant;
};

struct Operand {
  int value = 0;
  View view;

  bool operator==(const Operand&) const = default;
};

struct Instruction {
  std::shared_ptr<const Op> op;  ///< Null once a pass has removed it.
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
};

/// Copies its input to a slot.
struct Store final : Op {
  std::string name() const override { return "store"; }
};

/// Keeps temporaries in memory while something outside the program writes or reads them. It zeroes its outputs, which
/// may be empty views, and only touches its inputs.
struct Reserve final : Op {
  std::string name() const override { return "reserve"; }
};

struct Program {
  std::vector<Value> values;
  std::vector<Instruction> instructions;
  bool reproducible = false;  ///< Each process must get the same bytes from it, so no kernel is chosen by timing.
  double recomputation = 0;   ///< About how much longer the pass `recompute` has made it: 0.1 for a tenth.

  /// A new contiguous temporary.
  Operand temporary(const TensorType& type);

  /// Whether an operand is all of a temporary, in the order of its memory.
  bool whole(const Operand& operand) const;

  /// For each value, whether it is a constant, or in a slot to which nothing is stored. It does not know of slots
  /// that share memory.
  std::vector<bool> unchanging_values() const;

  /// Drops removed instructions, and the instructions and optional outputs that nothing reads.
  void sweep();
};

/// As in "matmul+bias f32[4, 8] f32[8, 2] f32[2] -> f32[4, 2]".
std::string describe(const Instruction& instruction);

/// What its op counts for these operands.
double flops(const Instruction& instruction);

/// `value` is to be stored in the memory that `destination`, a placeholder, stands for.
struct Assignment {
  Tensor destination;
  Tensor value;
};

/// For a slot of f32, the slot that holds the same values in bf16.
using ComputeCopies = std::map<int, int>;

/// The program that makes the assignments, all at once: each reads what the slots held before any.
Program lower(std::span<const Assignment> assignments, const ComputeCopies& compute_copies = {});

}  // namespace troupe::detail
