#include <algorithm>

#include "troupe/graph/detail/passes/passes.hpp"
#include "troupe/ops/detail/elementwise.hpp"

namespace troupe::detail {

void hoist(Program& program) {
  std::vector<int> readers(program.values.size());
  for (const Instruction& instruction : program.instructions) {
    for (const Operand& input : instruction.inputs) ++readers[input.value];
  }

  // An instruction's anchor is the last one that stays put among those it depends on; a constant has none.
  constexpr int nowhere = -1;
  std::vector<int> anchor_of_value(program.values.size(), nowhere);
  std::vector<std::pair<int, Instruction>> anchored;
  for (int position = 0; Instruction& instruction : program.instructions) {
    int anchor = position++;
    if (as<Elementwise>(instruction.op) != nullptr) {
      int ready = nowhere;
      bool frees = instruction.inputs.empty() && instruction.outputs.front().view.size() == 1;
      for (const Operand& input : instruction.inputs) {
        ready = std::max(ready, anchor_of_value[input.value]);
        frees = frees || (anchor_of_value[input.value] != nowhere && readers[input.value] == 1 && program.whole(input));
      }
      if (frees) anchor = ready;
    }
    for (const Operand& output : instruction.outputs) anchor_of_value[output.value] = anchor;
    anchored.emplace_back(anchor, std::move(instruction));
  }

  std::ranges::stable_sort(anchored, {}, &std::pair<int, Instruction>::first);
  for (std::size_t i = 0; i < anchored.size(); ++i) program.instructions[i] = std::move(anchored[i].second);
}

}  // namespace troupe::detail
