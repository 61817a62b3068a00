#include <algorithm>
#include <utility>

#include "troupe/graph/detail/passes/passes.hpp"
#include "troupe/ops/detail/elementwise.hpp"

namespace troupe::detail {
namespace {

constexpr std::size_t least_bytes_freed = std::size_t{16} << 20;
constexpr int least_wait = 32;  ///< In instructions: more than a block of a model has.

struct Read {
  int position;
  Operand* operand;
};

/// The position behind which only one small slice of a value is read, if that goes on for long.
std::optional<int> last_read_of_the_rest(const Program& program, std::span<const Read> reads) {
  const Operand& slice = *reads.back().operand;
  const Value& value = program.values[slice.value];
  const std::size_t bytes = slice.view.type().bytes();
  if (value.kind != Value::Kind::temporary || value.bytes < std::max(3 * bytes, bytes + least_bytes_freed)) return {};
  const auto other =
      std::find_if(reads.rbegin(), reads.rend(), [&](const Read& read) { return *read.operand != slice; });
  if (other == reads.rend() || reads.back().position - other->position < least_wait) return {};
  return other->position;
}

}  // namespace

void copy_out_slices(Program& program) {
  std::vector<std::vector<Read>> reads(program.values.size());
  for (int position = 0; Instruction& instruction : program.instructions) {
    for (Operand& input : instruction.inputs) reads[input.value].push_back({position, &input});
    ++position;
  }
  std::multimap<int, Instruction> copies;
  for (const std::vector<Read>& of_value : reads) {
    const auto last = of_value.empty() ? std::nullopt : last_read_of_the_rest(program, of_value);
    if (!last) continue;
    const Operand slice = *of_value.back().operand;
    const Operand copy = program.temporary(slice.view.type());
    copies.emplace(*last, Instruction{Elementwise::copy(slice.view.dtype), {slice}, {copy}});
    for (const Read& read : of_value) {
      if (read.position > *last) *read.operand = copy;
    }
  }
  for (int position = 0; Instruction& instruction : std::exchange(program.instructions, {})) {
    program.instructions.push_back(std::move(instruction));
    while (auto copy = copies.extract(position)) program.instructions.push_back(std::move(copy.mapped()));
    ++position;
  }
}

}  // namespace troupe::detail
