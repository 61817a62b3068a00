#pragma once

#include "troupe/graph/detail/program.hpp"
#include "troupe/ops/detail/elementwise.hpp"

namespace troupe::detail {

/// Tells who writes and reads each temporary, while a pass replaces instructions. Positions stay as they are until the
/// editor goes, and sweeps the program.
class Editor {
 public:
  explicit Editor(Program& program);
  Editor(const Editor&) = delete;
  Editor& operator=(const Editor&) = delete;
  ~Editor() { program_.sweep(); }

  Program& program() { return program_; }
  int size() const { return static_cast<int>(program_.instructions.size()); }
  const Instruction& operator[](int position) const { return program_.instructions[position]; }

  /// Nothing for a constant or a slot.
  std::optional<int> writer(const Operand& operand) const;

  /// One entry for each operand that reads the value.
  const std::vector<int>& readers(const Operand& operand) const { return uses_[operand.value].readers; }

  /// The writer of an operand that is all of a first output and has no other reader.
  std::optional<int> sole_source(const Operand& operand) const;

  /// Whether this is one `function` over operands that are all contiguous and of one dtype.
  bool is_flat(int position, Function function) const;

  /// Puts `merged` in the place of the instructions at `positions`: at the first of those places where its inputs are
  /// ready and none of its outputs has been read. Returns that, or nothing, and changes nothing, if there is none.
  std::optional<int> merge(std::vector<int> positions, Instruction merged);

 private:
  struct Uses {
    std::optional<int> writer;
    std::vector<int> readers;
  };

  void insert(int position, Instruction instruction);
  void remove(int position);

  Program& program_;
  std::vector<Uses> uses_;
};

}  // namespace troupe::detail
