#include "troupe/graph/detail/passes/recompute_schedule.hpp"

#include <algorithm>

#include "troupe/graph/detail/passes/passes.hpp"
#include "troupe/ops/detail/shaping.hpp"

namespace troupe::detail {

RecomputeSchedule::RecomputeSchedule(const Program& program)
    : program_(program),
      uses_(program.values.size(), {.pinned = true}),
      twins_(program.instructions.size()),
      cut_(static_cast<int>(twins_.size())),
      seen_(twins_.size()) {
  for (int position = 0; const Instruction& instruction : program.instructions) {
    for (const Operand& input : instruction.inputs) uses_[input.value].readers.push_back(position);
    for (const Operand& output : instruction.outputs) {
      if (program.values[output.value].kind != Value::Kind::temporary) continue;
      uses_[output.value] = {.writer = position, .home = output.value};
    }
    ++position;
  }
  find_homes();
  measure();
  cut_ = std::min(cut_, peak_time_ + 1);
  pin_parts();
  measure();
}

// What `place` will do

/// Last to first, as `place` goes.
void RecomputeSchedule::find_homes() {
  for (int position = static_cast<int>(twins_.size()) - 1; position >= 0; --position) {
    const auto& [op, inputs, outputs] = program_.instructions[position];
    if (as<Store>(op) != nullptr) {
      uses_[inputs[0].value].pinned = true;
      if (program_.whole(inputs[0])) uses_[inputs[0].value].home = none;
    } else if (may_add_in_place(program_.instructions[position]) && uses_[outputs[0].value].home == none) {
      Uses& addend = uses_[inputs.back().value];
      if (addend.readers.size() == 1 && program_.whole(inputs.back())) addend.pinned = true, addend.home = none;
    }
    for (std::size_t i = 0; as<Concat>(op) != nullptr && i < inputs.size(); ++i) {
      Uses& part = uses_[inputs[i].value];
      if (part.home == inputs[i].value && lies_in(position, i)) part.home = uses_[outputs[0].value].home;
    }
  }
}

/// Whether a part can be computed, and read, inside its concatenation.
bool RecomputeSchedule::lies_in(int concat, std::size_t part) const {
  const Operand& input = program_.instructions[concat].inputs[part];
  View inside = program_.instructions[concat].outputs[0].view;
  inside.shape = input.view.shape;
  const auto allows = [&](int position, bool (Op::*can)(const View&) const) {
    const auto& op = program_.instructions[position].op;
    return as<Concat>(op) != nullptr || (*op.*can)(inside);
  };
  const Uses& uses = uses_[input.value];
  return program_.whole(input) && allows(uses.writer, &Op::writes) &&
         std::ranges::all_of(uses.readers, [&](int reader) { return allows(reader, &Op::reads); });
}

/// A kernel may round otherwise for other strides. So a part that lies in its concatenation gets a twin only with that.
void RecomputeSchedule::pin_parts() {
  for (int position = 0; const auto& [op, inputs, outputs] : program_.instructions) {
    for (std::size_t i = 0; as<Concat>(op) != nullptr && i < inputs.size(); ++i) {
      Uses& part = uses_[inputs[i].value];
      if (part.writer == none || part.home == inputs[i].value) continue;
      part.pinned = part.pinned || part.readers.size() > 1 || position >= cut_;
      if (part.pinned) uses_[outputs[0].value].pinned = true;
    }
    ++position;
  }
}

// Choosing twins

bool RecomputeSchedule::is_kept(int value) const {
  const Uses& uses = uses_[value];
  return uses.pinned || (!twins_[uses.writer] && !uses.readers.empty() && uses.readers.back() >= cut_);
}

std::size_t RecomputeSchedule::held_by(int position) const {
  std::size_t bytes = 0;
  for (const Operand& output : program_.instructions[position].outputs) {
    if (!uses_[output.value].pinned && is_kept(output.value)) bytes += program_.values[output.value].bytes;
  }
  return bytes;
}

bool RecomputeSchedule::waits_at_peak(int position) const {
  return std::ranges::any_of(program_.instructions[position].outputs, [&](const Operand& output) {
    if (uses_[output.value].pinned) return false;
    const Life& life = lives_[block_of({position}, output.value)];
    return life.last_before_cut < peak_time_ && peak_time_ < life.first_behind_cut;
  });
}

/// The instruction, and those behind its inputs as far back as values that are kept.
std::vector<int> RecomputeSchedule::ancestors(int position, bool with_twins) {
  std::vector<int> found{position};
  for (std::size_t next = 0; next < found.size(); ++next) {
    for (const Operand& input : program_.instructions[found[next]].inputs) {
      const int writer = uses_[input.value].writer;
      if (is_kept(input.value) || seen_[writer] || (twins_[writer] && !with_twins)) continue;
      seen_[writer] = true;
      found.push_back(writer);
    }
  }
  for (const int each : found) seen_[each] = false;
  return found;
}

std::vector<int> RecomputeSchedule::chain_through(int position) {
  std::vector<int> found = ancestors(position, true);
  std::ranges::swap(found.front(), found.back());
  for (std::size_t next = found.size() - 1; next < found.size(); ++next) {
    for (const Operand& output : program_.instructions[found[next]].outputs) {
      for (const int reader : uses_[output.value].readers) {
        if (!twins_[reader] || seen_[reader]) continue;
        seen_[reader] = true;
        found.push_back(reader);
      }
    }
  }
  for (const int each : found) seen_[each] = false;
  return found;
}

void RecomputeSchedule::drop(int position) {
  for (const int each : ancestors(position, false)) twins_[each] = true;
}

// Running them

/// The twins that one instruction needs keep the order of their originals.
std::vector<RecomputeSchedule::Run> RecomputeSchedule::runs() const {
  std::vector<Run> all;
  std::vector<bool> has_run(twins_.size());
  std::vector<int> needed;
  for (int position = 0; position < std::ssize(twins_); ++position) {
    needed = {position};
    for (std::size_t next = 0; position >= cut_ && next < needed.size(); ++next) {
      for (const Operand& input : program_.instructions[needed[next]].inputs) {
        const int writer = uses_[input.value].writer;
        if (!is_dropped(input.value) || has_run[writer]) continue;
        has_run[writer] = true;
        needed.push_back(writer);
      }
    }
    std::ranges::sort(needed);
    for (const int each : needed) all.push_back({each, each != position});
  }
  return all;
}

Program RecomputeSchedule::program() const {
  Program result = program_;
  result.instructions.clear();
  std::vector<int> twin_of(program_.values.size(), none);
  for (const Run& run : runs()) {
    Instruction& instruction = result.instructions.emplace_back(program_.instructions[run.position]);
    for (Operand& input : instruction.inputs) {
      if (is_twin(run, input.value)) input.value = twin_of[input.value];
    }
    if (!run.twin) continue;
    for (Operand& output : instruction.outputs) {
      result.values.push_back(program_.values[output.value]);
      output.value = twin_of[output.value] = static_cast<int>(result.values.size()) - 1;
    }
  }
  result.sweep();
  return result;
}

// Measuring

/// An index into `lives_`, or none for what takes no room in the arena.
int RecomputeSchedule::block_of(const Run& run, int value) const {
  const Uses& uses = uses_[value];
  if (run.twin && uses.writer == run.position && uses.pinned) return (2 * value) + 1;  // Written, and never read.
  return uses.home == none ? none : (2 * uses.home) + (is_twin(run, value) ? 1 : 0);
}

/// The bytes of an input that dies in this run, and that an output takes over.
std::size_t RecomputeSchedule::overwritten(const Run& run, int time) const {
  const auto& [op, inputs, outputs] = program_.instructions[run.position];
  for (int i = 0; i < std::ssize(inputs); ++i) {
    const int dying = block_of(run, inputs[i].value);
    for (int o = 0; dying != none && lives_[dying].last == time && o < std::ssize(outputs); ++o) {
      const int born = block_of(run, outputs[o].value);
      const bool fits = born != none && lives_[born].first == time && bytes_of(born) == bytes_of(dying);
      if (fits && op->may_overwrite(i, o) && program_.whole(inputs[i])) return bytes_of(dying);
    }
  }
  return 0;
}

void RecomputeSchedule::measure() {
  std::vector<Run> all = runs();
  // A store that is left as a copy runs as early as it can, so it keeps nothing alive.
  while (!all.empty() && as<Store>(program_.instructions[all.back().position].op) != nullptr) all.pop_back();

  lives_.assign(2 * program_.values.size(), {});
  for (int time = 0; const Run& run : all) {
    const auto touch = [&](const Operand& operand) {
      const int block = block_of(run, operand.value);
      if (block == none) return;
      Life& life = lives_[block];
      if (life.first == none) life.first = time;
      life.last = time;
      if (time < cut_) life.last_before_cut = time;
      if (time >= cut_ && life.first_behind_cut == none) life.first_behind_cut = time;
    };
    std::ranges::for_each(program_.instructions[run.position].inputs, touch);
    std::ranges::for_each(program_.instructions[run.position].outputs, touch);
    ++time;
  }

  std::vector<std::size_t> born(all.size());
  std::vector<std::size_t> dead(all.size());
  for (int block = 0; block < std::ssize(lives_); ++block) {
    if (lives_[block].first == none) continue;
    born[lives_[block].first] += bytes_of(block);
    dead[lives_[block].last] += bytes_of(block);
  }
  std::size_t live = peak_ = 0;
  for (int time = 0; time < std::ssize(all); live -= dead[time++]) {
    live += born[time];
    const std::size_t taken = live > peak_ ? live - overwritten(all[time], time) : live;
    if (taken <= peak_) continue;
    peak_ = taken;
    peak_time_ = time;
  }
}

}  // namespace troupe::detail
