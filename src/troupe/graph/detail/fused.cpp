#include "troupe/graph/detail/fused.hpp"

namespace troupe::detail {

View Fused::Place::view(const Operands& operands) const {
  const View& whole = (is_output ? operands.outputs : operands.inputs)[index];
  View result = part.value_or(whole);
  if (part) result.offset += whole.offset;
  return result;
}

void* Fused::Place::address(const Addresses& at) const {
  auto* const first = static_cast<std::byte*>((is_output ? at.outputs : at.inputs)[index]);
  return part ? first + (part->offset * size_of(part->dtype)) : first;
}

Operands Fused::Member::operands(const Operands& of_all) const {
  Operands own{.reproducible = of_all.reproducible};
  for (const Place& input : inputs) own.inputs.push_back(input.view(of_all));
  for (const Place& output : outputs) own.outputs.push_back(output.view(of_all));
  return own;
}

Addresses Fused::Member::addresses(const Addresses& of_all, std::vector<void*>& storage) const {
  storage.clear();
  for (const Place& input : inputs) storage.push_back(input.address(of_all));
  for (const Place& output : outputs) storage.push_back(output.address(of_all));
  return {std::span(storage).first(inputs.size()), std::span(storage).last(outputs.size()), of_all.scratch};
}

std::string Fused::name() const {
  std::string text;
  for (const Member& member : members) text += (text.empty() ? "" : " | ") + member.op->name();
  return text;
}

double Fused::flops(std::span<const View> inputs, std::span<const View> outputs) const {
  const Operands all{{inputs.begin(), inputs.end()}, {outputs.begin(), outputs.end()}};
  double sum = 0;
  for (const Member& member : members) {
    const Operands own = member.operands(all);
    sum += member.op->flops(own.inputs, own.outputs);
  }
  return sum;
}

Kernel in_turn(const Fused& fused, const Operands& operands,
               const std::function<Kernel(const Op&, const Operands&)>& compile) {
  std::vector<std::pair<Fused::Member, Kernel>> steps;
  std::size_t scratch = 0;
  for (const Fused::Member& member : fused.members) {
    steps.emplace_back(member, compile(*member.op, member.operands(operands)));
    scratch = std::max(scratch, steps.back().second.scratch);
  }
  auto run = [steps = std::move(steps), addresses = std::vector<void*>()](const Addresses& at) mutable {
    for (const auto& [member, kernel] : steps) kernel.run(member.addresses(at, addresses));
  };
  return {std::move(run), scratch};
}

}  // namespace troupe::detail
