#include <algorithm>
#include <set>

#include "troupe/graph/detail/passes/passes.hpp"
#include "troupe/ops/detail/elementwise.hpp"
#include "troupe/ops/detail/shaping.hpp"

namespace troupe::detail {
namespace {

/// A store, or one part of a concatenation. Its source is in the order of its memory.
Instruction move(const Operand& source, const Operand& destination) {
  const std::vector<int> order = source.view.memory_order();
  return {std::make_shared<Store>(),
          {{source.value, source.view.permuted(order)}},
          {{destination.value, destination.view.permuted(order)}}};
}

void expand_into_moves(Program& program) {
  std::vector<Instruction> expanded;
  for (Instruction& instruction : program.instructions) {
    if (const auto* const concat = as<Concat>(instruction.op)) {
      Operand part = instruction.outputs.front();
      for (const Operand& input : instruction.inputs) {
        part.view.shape = input.view.shape;
        expanded.push_back(move(input, part));
        part.view.offset += input.view.shape[concat->dim] * part.view.strides[concat->dim];
      }
    } else if (as<Store>(instruction.op) != nullptr) {
      expanded.push_back(move(instruction.inputs.front(), instruction.outputs.front()));
    } else {
      expanded.push_back(std::move(instruction));
    }
  }
  program.instructions = std::move(expanded);
}

/// Whether writing `written` destroys what `read` needs.
bool clobbers(const Program& program, const Operand& written, const Operand& read) {
  const Value& after = program.values[written.value];
  const Value& before = program.values[read.value];
  return after.kind == Value::Kind::slot_after && before.kind == Value::Kind::slot_before &&
         after.slot == before.slot && written.view.overlaps(read.view);
}

bool touches(const std::vector<Operand>& operands, int value) {
  return std::ranges::any_of(operands, [&](const Operand& operand) { return operand.value == value; });
}

/// A view of a contiguous value, once that lies in `home`; if `home` is rows with gaps between them, which the view
/// does not run across.
std::optional<View> in_spaced_rows(View view, View home) {
  coalesce({&home, 1});
  if (home.rank() != 2 || home.strides[1] != 1) return std::nullopt;
  const std::int64_t width = home.shape[1];
  std::int64_t last_column = view.offset % width;
  view.offset = home.offset + (view.offset / width * home.strides[0]) + last_column;
  for (int d = 0; d < view.rank(); ++d) {
    if (view.strides[d] % width != 0) last_column += (view.shape[d] - 1) * view.strides[d];
    if (view.strides[d] % width == 0) view.strides[d] = view.strides[d] / width * home.strides[0];
  }
  return last_column < width ? std::optional(view) : std::nullopt;
}

/// Where an operand on a moved value lies if that value is kept at `home` instead.
std::optional<Operand> relocated(const Program& program, const Operand& operand, const Operand& home) {
  if (home.view.contiguous()) {
    Operand result{home.value, operand.view};
    result.view.offset += home.view.offset;
    return result;
  }
  const auto view =
      program.whole(operand) ? home.view.reshaped(operand.view.shape) : in_spaced_rows(operand.view, home.view);
  return view ? std::optional(Operand{home.value, *view}) : std::nullopt;
}

/// The instruction with `value` kept at `home`, if its op can work like that.
std::optional<Instruction> relocated(const Program& program, Instruction instruction, int value, const Operand& home) {
  const bool any_layout = as<Store>(instruction.op) != nullptr;
  for (const bool output : {false, true}) {
    for (Operand& operand : output ? instruction.outputs : instruction.inputs) {
      if (operand.value != value) continue;
      const auto moved = relocated(program, operand, home);
      if (!moved) return std::nullopt;
      if (!any_layout && !(output ? instruction.op->writes(moved->view) : instruction.op->reads(moved->view))) {
        return std::nullopt;
      }
      operand = *moved;
    }
  }
  return instruction;
}

/// Whether an instruction still finds what the slots held, though `home` is written by it (`here`) or before it.
bool reads_in_time(const Program& program, const Instruction& instruction, const Operand& home, bool here) {
  for (int i = 0; i < std::ssize(instruction.inputs); ++i) {
    const Operand& input = instruction.inputs[i];
    if (!clobbers(program, home, input)) continue;
    bool in_place = false;
    for (int o = 0; here && o < std::ssize(instruction.outputs); ++o) {
      const Operand& output = instruction.outputs[o];
      in_place =
          in_place || (output.value == home.value && output.view == input.view && instruction.op->may_overwrite(i, o));
    }
    if (!in_place) return false;
  }
  return true;
}

/// For each value, the positions that touch its memory. What a slot holds before and after has one set between them.
class Users {
 public:
  explicit Users(const Program& program) : program_(program) {
    for (int position = 0; const Instruction& instruction : program.instructions) {
      for (const Operand& input : instruction.inputs) of(input).insert(position);
      for (const Operand& output : instruction.outputs) of(output).insert(position);
      ++position;
    }
  }

  std::set<int>& of(const Operand& operand) {
    const Value& value = program_.values[operand.value];
    return value.kind == Value::Kind::slot_before || value.kind == Value::Kind::slot_after ? of_slot_[value.slot]
                                                                                           : of_value_[operand.value];
  }

 private:
  const Program& program_;
  std::map<int, std::set<int>> of_slot_;
  std::map<int, std::set<int>> of_value_;
};

/// Has a temporary computed at `home`, but for the instruction at `position`. Returns the position of its writer, or
/// nothing if that cannot be done.
std::optional<int> compute_at(Program& program, Users& users, const Operand& source, const Operand& home,
                              int position) {
  auto& instructions = program.instructions;
  if (!program.whole(source)) return std::nullopt;

  // Not all instructions, of which an unrolled sequence has thousands, as it has of moves.
  std::set<int> concerned = users.of(source);
  if (program.values[home.value].kind == Value::Kind::slot_after)
    concerned.insert(users.of(home).begin(), users.of(home).end());
  std::vector<std::pair<int, Instruction>> changes;
  for (const int p : concerned) {
    const Instruction& instruction = instructions[p];
    if (p == position) continue;
    if (touches(instruction.inputs, source.value) || touches(instruction.outputs, source.value)) {
      auto changed = relocated(program, instruction, source.value, home);
      if (!changed || !reads_in_time(program, *changed, home, changes.empty())) return std::nullopt;
      changes.emplace_back(p, std::move(*changed));
    } else if (!changes.empty() && !reads_in_time(program, instruction, home, false)) {
      return std::nullopt;
    }
  }
  for (auto& [p, changed] : changes) {
    instructions[p] = std::move(changed);
    users.of(home).insert(p);
  }
  return changes.front().first;
}

/// Has the source of the move at `position` computed in the move's destination, and drops the move. A running sum, such
/// as a large head's gradient, is there from its first term on.
void elide(Program& program, Users& users, int position) {
  const Operand home = program.instructions[position].outputs.front();
  auto writer = compute_at(program, users, Operand(program.instructions[position].inputs.front()), home, position);
  if (writer) program.instructions[position] = {};
  while (writer && program.values[home.value].kind == Value::Kind::slot_after) {
    const Instruction sum = program.instructions[*writer];
    if (!may_add_in_place(sum) || sum.outputs[0].value != home.value || users.of(sum.inputs.back()).size() != 2) break;
    writer = compute_at(program, users, sum.inputs.back(), sum.outputs[0], -1);
  }
}

/// Moves a copy up to just behind the writers of its source and the readers of what it destroys.
void run_early(Program& program, int position) {
  auto& instructions = program.instructions;
  const Operand& source = instructions[position].inputs.front();
  const Operand& home = instructions[position].outputs.front();
  int earliest = position;
  while (earliest > 0 && !touches(instructions[earliest - 1].outputs, source.value) &&
         reads_in_time(program, instructions[earliest - 1], home, false)) {
    --earliest;
  }
  std::rotate(instructions.begin() + earliest, instructions.begin() + position, instructions.begin() + position + 1);
}

}  // namespace

bool may_add_in_place(const Instruction& instruction) {
  const auto& [op, inputs, outputs] = instruction;
  return !inputs.empty() && as<Elementwise>(op) == nullptr &&
         op->may_overwrite(static_cast<int>(inputs.size()) - 1, 0) && outputs[0].view.contiguous() &&
         inputs.back().view.type() == outputs[0].view.type() &&
         std::ranges::count(inputs, inputs.back().value, &Operand::value) == 1;
}

void place(Program& program, bool elide_moves) {
  expand_into_moves(program);
  auto& instructions = program.instructions;
  Users users(program);
  // Last to first, so that a concatenation has found its place before its parts look for theirs.
  for (int position = static_cast<int>(instructions.size()) - 1; elide_moves && position >= 0; --position) {
    if (as<Store>(instructions[position].op) != nullptr) elide(program, users, position);
  }
  for (int position = 0; position < std::ssize(instructions); ++position) {
    Instruction& instruction = instructions[position];
    if (as<Store>(instruction.op) == nullptr) continue;
    instruction.op = Elementwise::copy(instruction.inputs.front().view.dtype);
    if (program.values[instruction.outputs.front().value].kind == Value::Kind::slot_after) run_early(program, position);
  }
  std::erase_if(instructions, [](const Instruction& instruction) {
    return std::ranges::all_of(instruction.outputs, [](const Operand& output) { return output.view.size() == 0; });
  });
}

}  // namespace troupe::detail
