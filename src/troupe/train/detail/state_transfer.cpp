#include "troupe/train/detail/state_transfer.hpp"

#include <algorithm>
#include <cstring>

namespace troupe::detail {
namespace {

constexpr const char* step_name = "step";
constexpr std::size_t float_size = sizeof(float);

/// One tensor of floats in the state: an entry's values, or one of its moments.
struct Part {
  std::string name;
  const Layout::Entry* entry = nullptr;
  std::optional<std::int64_t> column;  ///< Of the moments.

  TensorType type() const { return {DType::f32, entry->variable->shape}; }
  NamedTensors ReplicaState::* group() const { return column ? &ReplicaState::optimizer : &ReplicaState::model; }
};

std::vector<Part> parts_of(const Layout& layout, bool with_moments) {
  std::vector<Part> parts;
  for (const auto* const entries : {&layout.trained, &layout.statistics, &layout.fixed}) {
    for (const Layout::Entry& entry : *entries) parts.push_back({entry.name, &entry});
  }
  if (!with_moments) return parts;
  for (const Layout::Entry& entry : layout.trained) {
    for (std::int64_t column = 0; const std::string& name : entry.rule.optimizer->state_names()) {
      parts.push_back({entry.name + "." + name, &entry, column++});
    }
  }
  return parts;
}

bool trains(Bindings slots) { return slots[slot::scalars] != nullptr; }
void* step_in(Bindings slots) { return static_cast<std::byte*>(slots[slot::scalars]) + offsetof(Scalars, updates); }
float* floats_in(Bindings slots, int slot) { return static_cast<float*>(slots[slot]); }

HostTensor download(Backend& backend, const void* address, TensorType type) {
  HostTensor values(std::move(type));
  if (!values.bytes().empty()) backend.download(values.bytes(), address);
  return values;
}

/// Moves the channels of a weight[out, channels, height, width] to the end, or back.
HostTensor rearranged(const HostTensor& weight, bool to_channels_last) {
  const Shape& shape = weight.type().shape;
  const std::int64_t pixels = shape[2] * shape[3];
  const std::int64_t rows = to_channels_last ? shape[1] : pixels;
  const std::int64_t columns = to_channels_last ? pixels : shape[1];
  HostTensor result(weight.type());
  const float* from = weight.values<float>().data();
  auto* to = reinterpret_cast<float*>(result.bytes().data());
  for (std::int64_t filter = 0; filter < shape[0]; ++filter, to += rows * columns) {
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t column = 0; column < columns; ++column) to[(column * rows) + row] = *from++;
    }
  }
  return result;
}

void put(ReplicaState& state, const Part& part, HostTensor flat) {
  (state.*part.group())[part.name] = part.entry->channels_last() ? rearranged(flat, false) : std::move(flat);
}

/// Uploads what falls within `range`, whose first element lies at `base`.
void upload(const HostTensor& values, const Layout::Entry& entry, Backend& backend, float* base, Range range) {
  const Range common = overlap(entry.range(), range);
  if (common.size() <= 0) return;
  const HostTensor turned = entry.channels_last() ? rearranged(values, true) : HostTensor();
  const std::span<const float> flat = (entry.channels_last() ? turned : values).values<float>();
  backend.upload(base + (common.begin - range.begin),
                 std::as_bytes(flat.subspan(common.begin - entry.offset, common.size())));
}

void expect_parts(const ReplicaState& state, std::span<const Part> parts, bool with_step) {
  std::map<std::string, TensorType> model;
  std::map<std::string, TensorType> optimizer;
  for (const Part& part : parts) (part.column ? optimizer : model)[part.name] = part.type();
  if (with_step) optimizer[step_name] = {DType::i32, {}};
  expect_state(state.model, model, "model");
  expect_state(state.optimizer, optimizer, "optimizer");
}

/// Copies what a shard has of a part, and returns how many floats that was.
std::int64_t copy_from(const NamedTensors& shard, const Part& part, HostTensor& flat) {
  const std::int64_t begin = shard.at("first_block").values<std::int32_t>().front() * Replica::block;
  const HostTensor& source = shard.at(part.column ? "moments" : "state");
  const std::int64_t width = source.type().shape.back();
  const Range common = overlap(part.entry->range(), {begin, begin + width});
  if (common.size() <= 0) return 0;
  const std::int64_t first = (part.column.value_or(0) * width) + common.begin - begin;
  ensure(first + common.size() <= source.type().size(), "a shard has all columns of the moments");
  std::memcpy(&flat.bytes()[(common.begin - part.entry->offset) * float_size], &source.values<float>()[first],
              common.size() * float_size);
  return common.size();
}

}  // namespace

ReplicaState download_state(Backend& backend, Bindings slots, const Layout& layout) {
  ReplicaState state;
  for (const Part& part : parts_of(layout, trains(slots))) {
    const float* const base = part.column ? floats_in(slots, slot::moments) + (*part.column * layout.trained_size)
                                          : floats_in(slots, slot::state);
    put(state, part, download(backend, base + part.entry->offset, part.type()));
  }
  if (trains(slots)) state.optimizer[step_name] = download(backend, step_in(slots), {DType::i32, {}});
  return state;
}

void upload_state(const ReplicaState& state, Backend& backend, Bindings slots, const Layout& layout, Range slice) {
  const std::vector<Part> parts = parts_of(layout, trains(slots));
  expect_parts(state, parts, trains(slots));
  for (const Part& part : parts) {
    const HostTensor& values = (state.*part.group()).at(part.name);
    if (part.column) {
      upload(values, *part.entry, backend, floats_in(slots, slot::moments) + (*part.column * slice.size()), slice);
    } else {
      upload(values, *part.entry, backend, floats_in(slots, slot::state), {0, layout.state_size});
    }
  }
  if (trains(slots)) backend.upload(step_in(slots), state.optimizer.at(step_name).bytes());
}

void upload_stored(Backend& backend, Bindings slots, const Layout& layout) {
  for (const Layout::Entry& entry : layout.all()) {
    if (!entry.variable->stored) continue;
    upload(entry.variable->stored(), entry, backend, floats_in(slots, slot::state), {0, layout.state_size});
  }
}

NamedTensors download_shard(Backend& backend, Bindings slots, const Layout& layout, Range slice) {
  const std::int64_t end = slice.end == layout.trained_size ? layout.state_size : slice.end;
  NamedTensors shard;
  shard["first_block"] = HostTensor(static_cast<std::int32_t>(slice.begin / Replica::block));
  shard["state"] = download(backend, floats_in(slots, slot::state) + slice.begin, {DType::f32, {end - slice.begin}});
  shard["moments"] = download(backend, slots[slot::moments], {DType::f32, {layout.moment_columns, slice.size()}});
  shard[step_name] = download(backend, step_in(slots), {DType::i32, {}});
  return shard;
}

ReplicaState assemble_state(std::span<const NamedTensors> shards, const Layout& layout) {
  ReplicaState state;
  for (const Part& part : parts_of(layout, true)) {
    HostTensor flat(part.type());
    std::int64_t copied = 0;
    for (const NamedTensors& shard : shards) copied += copy_from(shard, part, flat);
    ensure(copied == flat.type().size(), "shards cover the state once");
    put(state, part, std::move(flat));
  }
  state.optimizer[step_name] = shards.front().at(step_name);
  return state;
}

}  // namespace troupe::detail
