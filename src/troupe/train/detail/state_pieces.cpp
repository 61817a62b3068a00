#include "troupe/train/detail/state_pieces.hpp"

#include <algorithm>

namespace troupe::detail {
namespace {

/// More copy no faster than a host's memory.
constexpr int most_copiers = 8;

std::int64_t bytes_of_one(DType dtype) { return static_cast<std::int64_t>(size_of(dtype)); }

HostTensor stored_values(const Variable& variable, DType dtype) {
  if (dtype == DType::bf16 && variable.stored_dtype == "BF16")
    return {{dtype, variable.shape}, variable.stored_bytes()};
  return rounded_to(dtype, variable.stored());
}

}  // namespace

StatePieces::StatePieces(Executor& executor, const Tracer& tracer, ShardMemory& shards, HostState& on_host, int threads)
    : executor_(executor),
      tracer_(tracer),
      shards_(shards),
      on_host_(on_host),
      threads_(std::min(threads, most_copiers)) {
  for (const auto* const entries : {&layout().trained, &layout().statistics, &layout().unused}) {
    for (const Layout::Entry& entry : *entries) {
      // In a file the average is the model, so all that reads one takes it. Only training needs the latest values.
      add({entry.name, type_of(entry)}, {.entry = &entry, .average = shards.has_average()});
      if (shards.has_average()) add({entry.name + ".latest", type_of(entry), true}, {&entry});
    }
  }
  if (!shards.training()) return;
  for (const Layout::Entry& entry : layout().trained) {
    for (std::int64_t column = 0; const std::string& name : entry.rule.optimizer->state_names()) {
      add({entry.name + "." + name, type_of(entry), true}, {&entry, column++});
    }
  }
  add({"step", {DType::i32, {}}, true}, {});
  for (const auto& [name, type] : on_host.types()) add({name, type, true}, {.on_host = true});
}

TensorType StatePieces::type_of(const Layout::Entry& entry) const {
  return {shards_.dtype(shards_.at(entry.offset)), entry.variable->shape};
}

void StatePieces::add(StateTensor tensor, Source source) {
  tensors_.push_back(std::move(tensor));
  sources_.push_back(source);
}

std::vector<Piece> StatePieces::pieces(int shard) const {
  std::vector<Piece> pieces;
  for (int tensor = 0; tensor < std::ssize(sources_); ++tensor) {
    const Layout::Entry* const entry = sources_[tensor].entry;
    const std::int64_t width = bytes_of_one(tensors_[tensor].type.dtype);
    if (entry == nullptr) {
      const auto bytes = static_cast<std::int64_t>(shard == shards_.common() ? tensors_[tensor].type.bytes() : 0);
      for (std::int64_t at = 0; at < bytes; at += Piece::most_bytes)
        pieces.push_back({tensor, {at, std::min(at + Piece::most_bytes, bytes)}});
      continue;
    }
    const Range within = overlap(entry->range(), shards_.range(shard));
    if (within.size() <= 0) continue;
    const std::int64_t grain = entry->channels_last() ? entry->range().size() / entry->variable->shape[0] : 1;
    const std::int64_t most = std::max(Piece::most_bytes / width / grain, std::int64_t{1}) * grain;
    for (std::int64_t begin = within.begin; begin < within.end; begin += most) {
      const std::int64_t end = std::min(begin + most, within.end);
      pieces.push_back({tensor, {(begin - entry->offset) * width, (end - entry->offset) * width}});
    }
  }
  return pieces;
}

std::byte* StatePieces::address(const Piece& piece) const {
  const auto& [entry, column, on_host, average] = sources_.at(piece.tensor);
  if (on_host) return &on_host_[tensors_[piece.tensor].name][piece.bytes.begin];
  if (entry == nullptr) return reinterpret_cast<std::byte*>(shards_.updates());
  const std::int64_t width = bytes_of_one(tensors_[piece.tensor].type.dtype);
  const std::int64_t place = entry->offset + (piece.bytes.begin / width);
  const int number = shards_.at(place);
  const ShardMemory::Shard& shard = shards_[number];
  ensure(shard.held, "a piece is of a shard that is held");
  std::byte* const values = average ? shard.average : shard.state;
  std::byte* const first = column ? shard.moments + (*column * shard.moments_stride) : values;
  return first + ((place - shards_.range(number).begin) * width);
}

void StatePieces::read(std::span<const HostPiece> pieces) {
  in_parallel(pieces, [&](const HostPiece& each) {
    if (sources_.at(each.piece.tensor).on_host)
      return void(std::copy_n(address(each.piece), each.memory.size(), each.memory.begin()));
    executor_.backend().read(each.memory, address(each.piece));
    const Layout::Entry* const entry = sources_[each.piece.tensor].entry;
    if (entry != nullptr && entry->channels_last()) rearrange(each.memory, type_of(*entry), false);
  });
}

void StatePieces::write(std::span<const HostPiece> pieces) {
  on_host_.changed();
  in_parallel(pieces, [&](const HostPiece& each) {
    if (sources_.at(each.piece.tensor).on_host) return void(std::ranges::copy(each.memory, address(each.piece)));
    const Layout::Entry* const entry = sources_.at(each.piece.tensor).entry;
    if (entry == nullptr || !entry->channels_last()) return executor_.backend().write(address(each.piece), each.memory);
    std::vector<std::byte> turned(each.memory.begin(), each.memory.end());
    rearrange(turned, type_of(*entry), true);
    executor_.backend().write(address(each.piece), turned);
  });
}

void StatePieces::in_parallel(std::span<const HostPiece> pieces, const std::function<void(const HostPiece&)>& copy) {
  executor_.backend().synchronize();
  if (!pool_)
    pool_.emplace(layout().trained_size * bytes_of_one(tracer_.state_dtype()) > Piece::most_bytes ? threads_ : 1);
  pool_->for_each(std::ssize(pieces), [&](std::int64_t i) { copy(pieces[i]); });
}

// First values

void StatePieces::initialize(std::span<const int> shards, const std::function<void()>& progress) {
  for (const Source& source : sources_) {
    if (source.entry == nullptr || source.column || source.average) continue;
    std::vector<int> concerned;
    std::ranges::copy_if(shards, std::back_inserter(concerned),
                         [&](int shard) { return overlap(shards_.range(shard), source.entry->range()).size() > 0; });
    if (concerned.empty()) continue;
    initialize(*source.entry, concerned);
    progress();
  }
  for (const int shard : shards) {
    const std::int64_t bytes = shards_.range(shard).size() * bytes_of_one(shards_.dtype(shard));
    if (shards_.has_average() && bytes > 0)
      executor_.backend().copy(shards_[shard].average, shards_[shard].state, bytes);
    shards_.refresh(shard);
  }
}

/// Drawn values are made whole, in the arena, since a shard may end anywhere among them.
void StatePieces::initialize(const Layout::Entry& entry, std::span<const int> shards) {
  Backend& backend = executor_.backend();
  const DType dtype = type_of(entry).dtype;
  const std::int64_t width = bytes_of_one(dtype);
  const HostTensor stored =
      entry.variable->stored ? as_laid_out(entry, stored_values(*entry.variable, dtype)) : HostTensor();
  const auto plan = entry.variable->stored ? nullptr : executor_.plan(tracer_.initialize(entry, dtype));
  std::byte* drawn = nullptr;
  if (plan) {
    executor_.grow_arena(plan->arena_bytes() + (entry.range().size() * width));
    drawn = executor_.at(slot::arena) + plan->arena_bytes();
    plan->run(executor_.slots({{slot::results, drawn}}), plan->whole());
  }
  for (const int shard : shards) {
    const Range part = overlap(shards_.range(shard), entry.range());
    std::byte* const to = shards_[shard].state + ((part.begin - shards_.range(shard).begin) * width);
    const std::int64_t from = (part.begin - entry.offset) * width;
    const std::int64_t bytes = part.size() * width;
    plan ? backend.copy(to, drawn + from, bytes) : backend.upload(to, stored.bytes().subspan(from, bytes));
  }
  backend.synchronize();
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
  for (const Layout::Entry& entry : layout().frozen) state.model[entry.name] = frozen().read(entry);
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
  on_host_.refresh();
  frozen().write(layout(), state.model);
}

}  // namespace troupe::detail
