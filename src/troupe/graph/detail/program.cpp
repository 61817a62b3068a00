#include "troupe/graph/detail/program.hpp"

#include <algorithm>
#include <ranges>
#include <set>

namespace troupe::detail {

Operand Program::temporary(const TensorType& type) {
  values.push_back({.bytes = type.bytes()});
  return {static_cast<int>(values.size()) - 1, View::dense(type)};
}

bool Program::whole(const Operand& operand) const {
  const Value& value = values[operand.value];
  return value.kind == Value::Kind::temporary && operand.view.contiguous() &&
         operand.view.type().bytes() == value.bytes;
}

std::vector<bool> Program::unchanging_values() const {
  std::set<int> written;
  for (const Value& value : values) {
    if (value.kind == Value::Kind::slot_after) written.insert(value.slot);
  }
  std::vector<bool> unchanging;
  unchanging.reserve(values.size());
  for (const Value& value : values) {
    unchanging.push_back(value.kind == Value::Kind::constant ||
                         (value.kind == Value::Kind::slot_before && !written.contains(value.slot)));
  }
  return unchanging;
}

void Program::sweep() {
  std::vector<bool> read(values.size());
  const auto needed = [&](const Operand& output) {
    return read[output.value] || values[output.value].kind == Value::Kind::slot_after;
  };
  for (Instruction& instruction : instructions | std::views::reverse) {
    auto& outputs = instruction.outputs;
    if (!instruction.op || std::ranges::none_of(outputs, needed)) {
      instruction.op = nullptr;
      continue;
    }
    const int required = instruction.op->required_outputs(static_cast<int>(outputs.size()));
    while (std::ssize(outputs) > required && !needed(outputs.back())) outputs.pop_back();
    for (const Operand& input : instruction.inputs) read[input.value] = true;
  }
  std::erase_if(instructions, [](const Instruction& instruction) { return !instruction.op; });
}

std::string describe(const Instruction& instruction) {
  std::string text = instruction.op->name();
  for (const Operand& input : instruction.inputs) text += " " + to_string(input.view.type());
  text += " ->";
  for (const Operand& output : instruction.outputs) text += " " + to_string(output.view.type());
  return text;
}

double flops(const Instruction& instruction) {
  std::vector<View> inputs;
  std::vector<View> outputs;
  std::ranges::transform(instruction.inputs, std::back_inserter(inputs), &Operand::view);
  std::ranges::transform(instruction.outputs, std::back_inserter(outputs), &Operand::view);
  return instruction.op->flops(inputs, outputs);
}

}  // namespace troupe::detail
