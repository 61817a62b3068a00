#include "troupe/train/detail/state_pieces.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "troupe/ops/elementwise.hpp"

namespace troupe::detail {
namespace {

constexpr std::int64_t float_bytes = sizeof(float);

/// More copy no faster than a host's memory.
constexpr int most_copiers = 8;

/// Moves the channels of some filters of a weight[out, channels, height, width] to the end, or back.
void rearrange(std::span<std::byte> filters, const Shape& shape, bool to_channels_last) {
  const std::int64_t pixels = shape[2] * shape[3];
  const std::int64_t rows = to_channels_last ? shape[1] : pixels;
  const std::int64_t columns = to_channels_last ? pixels : shape[1];
  std::vector<float> filter(rows * columns);
  for (std::size_t at = 0; at < filters.size(); at += filter.size() * float_bytes) {
    std::memcpy(filter.data(), &filters[at], filter.size() * float_bytes);
    for (std::int64_t i = 0; i < std::ssize(filter); ++i) {
      std::memcpy(&filters[at + (((i % columns * rows) + (i / columns)) * float_bytes)], &filter[i], float_bytes);
    }
  }
}

HostTensor as_laid_out(const Layout::Entry& entry, HostTensor values) {
  if (entry.channels_last()) rearrange(values.bytes(), entry.variable->shape, true);
  return values;
}

/// To the nearest, and a tie to the even one, as a cast does.
std::vector<std::uint16_t> rounded_to_bf16(std::span<const float> values) {
  std::vector<std::uint16_t> rounded(values.size());
  std::ranges::transform(values, rounded.begin(), [](float value) {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    return static_cast<std::uint16_t>((bits + 0x7fff + ((bits >> 16) & 1)) >> 16);
  });
  return rounded;
}

}  // namespace

StatePieces::StatePieces(Executor& executor, const Tracer& tracer, ShardMemory& shards, int threads)
    : executor_(executor), tracer_(tracer), shards_(shards), threads_(std::min(threads, most_copiers)) {
  for (const auto* const entries : {&layout().trained, &layout().statistics, &layout().unused}) {
    for (const Layout::Entry& entry : *entries) add({entry.name, {DType::f32, entry.variable->shape}}, {&entry});
  }
  if (!shards.training()) return;
  for (const Layout::Entry& entry : layout().trained) {
    for (std::int64_t column = 0; const std::string& name : entry.rule.optimizer->state_names()) {
      add({entry.name + "." + name, {DType::f32, entry.variable->shape}, true}, {&entry, column++});
    }
  }
  add({"step", {DType::i32, {}}, true}, {});
}

void StatePieces::add(StateTensor tensor, Source source) {
  tensors_.push_back(std::move(tensor));
  sources_.push_back(source);
}

std::vector<Piece> StatePieces::pieces(int shard) const {
  std::vector<Piece> pieces;
  for (int tensor = 0; tensor < std::ssize(sources_); ++tensor) {
    const Layout::Entry* const entry = sources_[tensor].entry;
    if (entry == nullptr) {
      if (shard == shards_.common()) pieces.push_back({tensor, {0, float_bytes}});
      continue;
    }
    const Range within = overlap(entry->range(), shards_.range(shard));
    if (within.size() <= 0) continue;
    const std::int64_t grain = entry->channels_last() ? entry->range().size() / entry->variable->shape[0] : 1;
    const std::int64_t most = std::max(Piece::most_bytes / float_bytes / grain, std::int64_t{1}) * grain;
    for (std::int64_t begin = within.begin; begin < within.end; begin += most) {
      const std::int64_t end = std::min(begin + most, within.end);
      pieces.push_back({tensor, {(begin - entry->offset) * float_bytes, (end - entry->offset) * float_bytes}});
    }
  }
  return pieces;
}

std::byte* StatePieces::address(const Piece& piece) const {
  const auto& [entry, column] = sources_.at(piece.tensor);
  if (entry == nullptr) return reinterpret_cast<std::byte*>(shards_.updates());
  const std::int64_t place = entry->offset + (piece.bytes.begin / float_bytes);
  const int number = shards_.at(place);
  const ShardMemory::Shard& shard = shards_[number];
  ensure(shard.held, "a piece is of a shard that is held");
  float* const first = column ? shard.moments + (*column * shard.moments_stride) : shard.state;
  return reinterpret_cast<std::byte*>(first + (place - shards_.range(number).begin));
}

void StatePieces::read(std::span<const HostPiece> pieces) {
  in_parallel(pieces, [&](const HostPiece& each) {
    executor_.backend().read(each.memory, address(each.piece));
    const Layout::Entry* const entry = sources_[each.piece.tensor].entry;
    if (entry != nullptr && entry->channels_last()) rearrange(each.memory, entry->variable->shape, false);
  });
}

void StatePieces::write(std::span<const HostPiece> pieces) {
  in_parallel(pieces, [&](const HostPiece& each) {
    const Layout::Entry* const entry = sources_.at(each.piece.tensor).entry;
    if (entry == nullptr || !entry->channels_last()) return executor_.backend().write(address(each.piece), each.memory);
    std::vector<std::byte> turned(each.memory.begin(), each.memory.end());
    rearrange(turned, entry->variable->shape, true);
    executor_.backend().write(address(each.piece), turned);
  });
}

void StatePieces::in_parallel(std::span<const HostPiece> pieces, const std::function<void(const HostPiece&)>& copy) {
  executor_.backend().synchronize();
  if (!pool_) pool_.emplace(layout().trained_size * float_bytes > Piece::most_bytes ? threads_ : 1);
  pool_->for_each(std::ssize(pieces), [&](std::int64_t i) { copy(pieces[i]); });
}

// First values

void StatePieces::initialize(std::span<const int> shards, const std::function<void()>& progress) {
  for (const Source& source : sources_) {
    if (source.entry == nullptr || source.column) continue;
    std::vector<int> concerned;
    std::ranges::copy_if(shards, std::back_inserter(concerned),
                         [&](int shard) { return overlap(shards_.range(shard), source.entry->range()).size() > 0; });
    if (concerned.empty()) continue;
    initialize(*source.entry, concerned);
    progress();
  }
  for (const int shard : shards) shards_.refresh(shard);
}

/// Drawn values are made whole, in the arena, since a shard may end anywhere among them.
void StatePieces::initialize(const Layout::Entry& entry, std::span<const int> shards) {
  Backend& backend = executor_.backend();
  const HostTensor stored = entry.variable->stored ? as_laid_out(entry, entry.variable->stored()) : HostTensor();
  const auto plan = entry.variable->stored ? nullptr : executor_.plan(tracer_.initialize(entry));
  std::byte* drawn = nullptr;
  if (plan) {
    executor_.grow_arena(plan->arena_bytes() + (entry.range().size() * float_bytes));
    drawn = executor_.at(slot::arena) + plan->arena_bytes();
    plan->run(executor_.slots({{slot::results, drawn}}), plan->whole());
  }
  for (const int shard : shards) {
    const Range part = overlap(shards_.range(shard), entry.range());
    float* const to = shards_[shard].state + (part.begin - shards_.range(shard).begin);
    const std::int64_t from = (part.begin - entry.offset) * float_bytes;
    const std::int64_t bytes = part.size() * float_bytes;
    plan ? backend.copy(to, drawn + from, bytes) : backend.upload(to, stored.bytes().subspan(from, bytes));
  }
  backend.synchronize();
}

void StatePieces::load_frozen() {
  executor_.add_slot(slot::frozen, layout().frozen_bytes);
  for (const Layout::Entry& entry : layout().frozen) {
    const Variable& variable = *entry.variable;
    if (!variable.stored) {
      const auto plan = executor_.plan(tracer_.initialize(entry));
      plan->run(executor_.slots({{slot::results, frozen_address(entry)}}), plan->whole());
      executor_.backend().synchronize();
    } else if (variable.stored_dtype == "BF16" && entry.dtype == DType::bf16 && !entry.channels_last()) {
      executor_.backend().upload(frozen_address(entry), variable.stored_bytes());
    } else {
      write_frozen(entry, as_laid_out(entry, variable.stored()));
    }
  }
}

std::byte* StatePieces::frozen_address(const Layout::Entry& entry) const {
  return executor_.at(slot::frozen) + (entry.offset * size_of(entry.dtype));
}

void StatePieces::write_frozen(const Layout::Entry& entry, const HostTensor& values) {
  if (entry.dtype == DType::f32) return executor_.backend().upload(frozen_address(entry), values.bytes());
  const std::vector<std::uint16_t> rounded = rounded_to_bf16(values.values<float>());
  executor_.backend().upload(frozen_address(entry), std::as_bytes(std::span(rounded)));
}

// The whole state

std::vector<HostPiece> StatePieces::all_pieces_of(ReplicaState& state) const {
  std::vector<HostPiece> all;
  for (int shard = 0; shard <= shards_.common(); ++shard) {
    for (const Piece& piece : pieces(shard)) {
      const StateTensor& tensor = tensors_[piece.tensor];
      HostTensor& values = (tensor.of_optimizer ? state.optimizer : state.model).at(tensor.name);
      all.push_back({piece, values.bytes().subspan(piece.bytes.begin, piece.bytes.size())});
    }
  }
  return all;
}

ReplicaState StatePieces::snapshot() {
  ReplicaState state;
  for (const auto& [name, type, of_optimizer] : tensors_) {
    (of_optimizer ? state.optimizer : state.model).emplace(name, type);
  }
  read(all_pieces_of(state));
  for (const Layout::Entry& entry : layout().frozen) {
    HostTensor kept({entry.dtype, entry.variable->shape});
    executor_.backend().read(kept.bytes(), frozen_address(entry));
    HostTensor& values = state.model[entry.name] = cast(Tensor(kept), DType::f32).read();
    if (entry.channels_last()) rearrange(values.bytes(), entry.variable->shape, false);
  }
  return state;
}

void StatePieces::restore(const ReplicaState& state) {
  std::map<std::string, TensorType> model;
  std::map<std::string, TensorType> optimizer;
  for (const auto& [name, type, of_optimizer] : tensors_) (of_optimizer ? optimizer : model)[name] = type;
  for (const Layout::Entry& entry : layout().frozen) model[entry.name] = {DType::f32, entry.variable->shape};
  expect_state(state.model, model, "model");
  expect_state(state.optimizer, optimizer, "optimizer");

  write(all_pieces_of(const_cast<ReplicaState&>(state)));  // It only reads them.
  for (int shard = 0; shard <= shards_.common(); ++shard) shards_.refresh(shard);
  for (const Layout::Entry& entry : layout().frozen)
    write_frozen(entry, as_laid_out(entry, state.model.at(entry.name)));
}

}  // namespace troupe::detail
