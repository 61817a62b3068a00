#include "troupe/graph/detail/arena.hpp"

#include <algorithm>

namespace troupe::detail {
namespace {

std::vector<int> last_uses(const Program& program) {
  std::vector<int> last(program.values.size());
  for (int position = 0; const Instruction& instruction : program.instructions) {
    for (const Operand& input : instruction.inputs) last[input.value] = position;
    for (const Operand& output : instruction.outputs) last[output.value] = position;
    ++position;
  }
  return last;
}

/// The block of an input that dies at this instruction and that output `o` may take over, or -1.
int inherited_block(const Program& program, const Arena& arena, int position, int o) {
  const Instruction& instruction = program.instructions[position];
  const Operand& output = instruction.outputs[o];
  for (const Operand& candidate : instruction.inputs) {
    const int block = arena.block_of_value[candidate.value];
    if (block < 0 || arena.blocks[block].last != position || !program.whole(candidate) || !program.whole(output))
      continue;
    bool safe = candidate.view.dtype == output.view.dtype && candidate.view.size() == output.view.size();
    for (int i = 0; i < std::ssize(instruction.inputs); ++i) {
      const Operand& input = instruction.inputs[i];
      if (input.value == candidate.value) safe = safe && input == candidate && instruction.op->may_overwrite(i, o);
    }
    for (const Operand& other : instruction.outputs) safe = safe && arena.block_of_value[other.value] != block;
    if (safe) return block;
  }
  return -1;
}

/// Largest first, each at the lowest offset where it meets no block that lives at the same time.
void pack(Arena& arena, bool reuse) {
  std::vector<Arena::Block*> by_size;
  by_size.reserve(arena.blocks.size());
  for (Arena::Block& block : arena.blocks) by_size.push_back(&block);
  std::ranges::stable_sort(by_size, std::greater(), &Arena::Block::bytes);

  std::vector<const Arena::Block*> placed;  // By offset.
  for (Arena::Block* block : by_size) {
    if (block->bytes == 0) break;
    for (const Arena::Block* other : placed) {
      if (reuse && (other->last < block->first || block->last < other->first)) continue;
      if (block->offset + block->bytes <= other->offset) break;
      block->offset = std::max(block->offset, other->offset + other->bytes);
    }
    placed.insert(std::ranges::upper_bound(placed, block->offset, {}, &Arena::Block::offset), block);
    arena.bytes = std::max(arena.bytes, block->offset + block->bytes);
  }
}

}  // namespace

Arena lay_out(const Program& program, std::span<const std::size_t> scratch, bool reuse) {
  Arena arena{.block_of_value = std::vector<int>(program.values.size(), -1)};
  const auto add_block = [&](std::size_t bytes, int position) {
    const std::size_t padded = (bytes + Arena::alignment - 1) / Arena::alignment * Arena::alignment;
    arena.blocks.push_back({.bytes = padded, .first = position, .last = position});
    return static_cast<int>(arena.blocks.size()) - 1;
  };

  const std::vector<int> last = last_uses(program);
  for (int position = 0; position < std::ssize(program.instructions); ++position) {
    const auto& outputs = program.instructions[position].outputs;
    for (int o = 0; o < std::ssize(outputs); ++o) {
      const int value = outputs[o].value;
      if (program.values[value].kind != Value::Kind::temporary || arena.block_of_value[value] >= 0) continue;
      int block = reuse ? inherited_block(program, arena, position, o) : -1;
      if (block < 0) block = add_block(program.values[value].bytes, position);
      arena.block_of_value[value] = block;
      arena.blocks[block].last = last[value];
    }
    arena.block_of_scratch.push_back(add_block(scratch[position], position));
  }
  pack(arena, reuse);
  return arena;
}

}  // namespace troupe::detail
