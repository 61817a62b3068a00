#include "troupe/graph/detail/passes/editor.hpp"

#include <algorithm>
#include <utility>

namespace troupe::detail {

Editor::Editor(Program& program) : program_(program) {
  for (int position = 0; position < size(); ++position) insert(position, std::move(program.instructions[position]));
}

std::optional<int> Editor::writer(const Operand& operand) const {
  const bool known = std::cmp_less(operand.value, uses_.size());
  return known ? uses_[operand.value].writer : std::nullopt;
}

std::optional<int> Editor::sole_source(const Operand& operand) const {
  const auto position = writer(operand);
  const bool sole = position && program_.whole(operand) && readers(operand).size() == 1 &&
                    (*this)[*position].outputs.front().value == operand.value;
  return sole ? position : std::nullopt;
}

bool Editor::is_flat(int position, Function function) const {
  const Instruction& instruction = (*this)[position];
  const auto* const op = as<Elementwise>(instruction.op);
  return op != nullptr && op->function == function &&
         std::ranges::all_of(instruction.inputs, [&](const Operand& input) {
           return input.view.contiguous() && input.view.dtype == instruction.outputs.front().view.dtype;
         });
}

std::optional<int> Editor::merge(std::vector<int> positions, Instruction merged) {
  std::ranges::sort(positions);
  const auto outside = [&](int position) { return !std::ranges::binary_search(positions, position); };
  int after = -1;
  int before = size();
  for (const Operand& input : merged.inputs) {
    const int ready = writer(input).value_or(-1);
    if (!outside(ready)) return std::nullopt;  // It would wait for its own result.
    after = std::max(after, ready);
  }
  uses_.resize(program_.values.size());
  for (const Operand& output : merged.outputs) {
    for (const int reader : readers(output)) before = outside(reader) ? std::min(before, reader) : before;
  }
  const auto place =
      std::ranges::find_if(positions, [&](int position) { return after < position && position < before; });
  if (place == positions.end()) return std::nullopt;
  for (const int position : positions) remove(position);
  insert(*place, std::move(merged));
  return *place;
}

void Editor::insert(int position, Instruction instruction) {
  uses_.resize(program_.values.size());
  for (const Operand& input : instruction.inputs) uses_[input.value].readers.push_back(position);
  for (const Operand& output : instruction.outputs) uses_[output.value].writer = position;
  program_.instructions[position] = std::move(instruction);
}

void Editor::remove(int position) {
  Instruction& instruction = program_.instructions[position];
  for (const Operand& input : instruction.inputs) std::erase(uses_[input.value].readers, position);
  for (const Operand& output : instruction.outputs) uses_[output.value].writer.reset();
  instruction = {};
}

}  // namespace troupe::detail
