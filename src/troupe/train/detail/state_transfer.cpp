#include "troupe/train/detail/state_transfer.hpp"

namespace troupe::detail {
namespace {

/// One tensor of the state, and where it lies.
struct Part {
  NamedTensors ReplicaState::* group;
  std::string name;
  TensorType type;
  void* address;
  bool channels_last = false;
};

std::vector<Part> parts_of(Bindings slots, const Layout& layout) {
  std::vector<Part> parts;
  const auto add = [&](NamedTensors ReplicaState::* group, const std::string& suffix, const Layout::Entry& entry,
                       float* base) {
    parts.push_back(
        {group, entry.name + suffix, {DType::f32, entry.variable->shape}, base + entry.offset, entry.channels_last()});
  };
  for (const Layout::Entry& entry : layout.all())
    add(&ReplicaState::model, "", entry, static_cast<float*>(slots[slot::state]));
  if (slots[slot::moments] == nullptr) return parts;
  for (const Layout::Entry& entry : layout.trained) {
    auto* moments = static_cast<float*>(slots[slot::moments]);
    for (const std::string& name : entry.rule.optimizer->state_names()) {
      add(&ReplicaState::optimizer, "." + name, entry, moments);
      moments += layout.trained_size;
    }
  }
  parts.push_back({&ReplicaState::optimizer,
                   "step",
                   {DType::i32, {}},
                   static_cast<std::byte*>(slots[slot::scalars]) + offsetof(Scalars, updates)});
  return parts;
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

void upload(const HostTensor& values, Backend& backend, void* address, bool channels_last) {
  if (channels_last) return backend.upload(address, rearranged(values, true).bytes());
  backend.upload(address, values.bytes());
}

}  // namespace

ReplicaState download_state(Backend& backend, Bindings slots, const Layout& layout) {
  ReplicaState state;
  for (const Part& part : parts_of(slots, layout)) {
    HostTensor values(part.type);
    backend.download(values.bytes(), part.address);
    (state.*part.group)[part.name] = part.channels_last ? rearranged(values, false) : std::move(values);
  }
  return state;
}

void upload_state(const ReplicaState& state, Backend& backend, Bindings slots, const Layout& layout) {
  const std::vector<Part> parts = parts_of(slots, layout);
  for (const auto group : {&ReplicaState::model, &ReplicaState::optimizer}) {
    std::map<std::string, TensorType> expected;
    for (const Part& part : parts) {
      if (part.group == group) expected[part.name] = part.type;
    }
    expect_state(state.*group, expected, group == &ReplicaState::model ? "model" : "optimizer");
  }
  for (const Part& part : parts) upload((state.*part.group).at(part.name), backend, part.address, part.channels_last);
}

void upload_stored(Backend& backend, Bindings slots, const Layout& layout) {
  for (const Layout::Entry& entry : layout.all()) {
    if (!entry.variable->stored) continue;
    upload(entry.variable->stored(), backend, static_cast<float*>(slots[slot::state]) + entry.offset,
           entry.channels_last());
  }
}

}  // namespace troupe::detail
