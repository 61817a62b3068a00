#pragma once

#include "troupe/graph/detail/program.hpp"
#include "troupe/train/detail/layout.hpp"

namespace troupe::detail {

/// Weights that are gathered together: those of one bucket that are read in one precision.
struct WeightGroup {
  DType dtype = DType::f32;
  std::vector<Range> runs;  ///< Of the trained parameters. They are gathered one behind the other.
  std::int64_t size = 0;

  std::size_t bytes() const { return size * size_of(dtype); }
};

/// The trained weights that some programs read. A weight that they only read in bf16 is only gathered in bf16.
class WeightGroups {
 public:
  WeightGroups(const Layout& layout, std::initializer_list<const Program*> programs);

  std::span<const WeightGroup> all() const { return groups_; }
  std::size_t bytes() const;

  struct Place {
    int group = 0;
    std::int64_t offset = 0;
  };

  /// Nothing unless the operand is a trained weight. Throws an InputError if it is none that is gathered.
  std::optional<Place> locate(const Program& program, const Operand& operand) const;

  /// Has a program read its weights from the slot `gathered`, which holds all groups one behind the other.
  Program relocate(Program program) const;

 private:
  const Layout& layout_;
  std::vector<WeightGroup> groups_;
  std::map<std::pair<DType, std::int64_t>, std::pair<Range, Place>> runs_;  ///< By their precision and their end.
};

}  // namespace troupe::detail
