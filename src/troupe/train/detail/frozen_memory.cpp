#include "troupe/train/detail/frozen_memory.hpp"

#include <algorithm>
#include <cstring>

#include "troupe/ops/detail/fp8.hpp"
#include "troupe/ops/detail/packed_weight.hpp"
#include "troupe/ops/detail/shaping.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/shaping.hpp"
#include "troupe/store/detail/floats.hpp"
#include "troupe/train/detail/forward_pass.hpp"

namespace troupe::detail {

void rearrange(std::span<std::byte> filters, const TensorType& type, bool to_channels_last) {
  const std::int64_t pixels = type.shape[2] * type.shape[3];
  const std::int64_t rows = to_channels_last ? type.shape[1] : pixels;
  const std::int64_t columns = to_channels_last ? pixels : type.shape[1];
  const auto transpose_each = [&]<class Element>(std::vector<Element> filter) {
    for (std::size_t at = 0; at < filters.size(); at += filter.size() * sizeof(Element)) {
      std::memcpy(filter.data(), &filters[at], filter.size() * sizeof(Element));
      for (std::int64_t i = 0; i < std::ssize(filter); ++i) {
        const std::int64_t to = (i % columns * rows) + (i / columns);
        std::memcpy(&filters[at + (to * sizeof(Element))], &filter[i], sizeof(Element));
      }
    }
  };
  type.dtype == DType::f32 ? transpose_each(std::vector<float>(rows * columns))
                           : transpose_each(std::vector<std::uint16_t>(rows * columns));
}

HostTensor rounded_to(DType dtype, HostTensor values) {
  if (dtype == DType::f32) return values;
  HostTensor rounded({dtype, values.type().shape});
  std::ranges::transform(values.values<float>(), reinterpret_cast<std::uint16_t*>(rounded.bytes().data()), bf16_bits);
  return rounded;
}

HostTensor as_laid_out(const Layout::Entry& entry, HostTensor values) {
  if (entry.channels_last()) rearrange(values.bytes(), values.type(), true);
  return values;
}

Tensor as_laid_out(const Layout::Entry& entry, const Tensor& tensor) {
  return entry.channels_last() ? channels_last(tensor) : tensor;
}

void FrozenMemory::load(const Layout& layout) const {
  executor_.add_slot(slot::frozen, layout.frozen_bytes);
  round_to_fp8(layout, [&](const Layout::Entry& entry) {
    const Variable& variable = *entry.variable;
    if (!variable.stored || variable.stored_dtype != "BF16") return variable.initial(seed_, device_);
    return Tensor(HostTensor({DType::bf16, variable.shape}, variable.stored_bytes()), device_);
  });
  for (const Layout::Entry& entry : layout.frozen) {
    const Variable& variable = *entry.variable;
    if (entry.in_fp8()) continue;
    if (!variable.stored) {
      compute(entry, as_laid_out(entry, variable.initial(seed_, device_)));
    } else if (variable.stored_dtype == "BF16" && entry.dtype != DType::f32 && !entry.channels_last()) {
      upload(entry, DType::bf16, variable.stored_bytes());
    } else {
      write(entry, variable.stored());
    }
  }
}

HostTensor FrozenMemory::read(const Layout::Entry& entry) const {
  if (entry.dtype == DType::u8) return entry.variable->initial(seed_, device_).read();
  HostTensor kept({entry.dtype, entry.variable->shape});
  executor_.backend().read(kept.bytes(), address(entry));
  HostTensor values = cast(Tensor(kept), DType::f32).read();
  if (entry.channels_last()) rearrange(values.bytes(), values.type(), false);
  return values;
}

void FrozenMemory::write(const Layout& layout, const NamedTensors& values) const {
  round_to_fp8(layout, [&](const Layout::Entry& entry) { return Tensor(values.at(entry.name), device_); });
  for (const Layout::Entry& entry : layout.frozen) {
    if (!entry.in_fp8()) write(entry, values.at(entry.name));
  }
}

void FrozenMemory::round_to_fp8(const Layout& layout, const std::function<Tensor(const Layout::Entry&)>& values) const {
  for (std::size_t i = 0; i < layout.frozen.size();) {
    const std::span joined = std::span(layout.frozen).subspan(i, Layout::side_by_side(layout.frozen, i));
    i += joined.size();
    if (!joined.front().in_fp8()) continue;
    std::vector<Tensor> parts;
    for (const Layout::Entry& entry : joined) parts.push_back(cast(values(entry), DType::bf16));
    const auto [codes, scale] = Fp8Matrix::of(concat(parts, 0));
    run({{joined.front().offset, codes}, {joined.front().fp8_scale, scale}}, nullptr);
  }
}

void FrozenMemory::write(const Layout::Entry& entry, HostTensor values) const {
  const DType dtype = entry.packing ? DType::f32 : entry.dtype;
  upload(entry, dtype, rounded_to(dtype, as_laid_out(entry, std::move(values))).bytes());
}

std::byte* FrozenMemory::address(const Layout::Entry& entry) const {
  return executor_.at(slot::frozen) + (entry.offset * size_of(entry.dtype));
}

/// Packing is left to the device, which is much faster at it.
void FrozenMemory::upload(const Layout::Entry& entry, DType dtype, std::span<const std::byte> bytes) const {
  if (!entry.packing) return executor_.backend().upload(address(entry), bytes);
  const Memory source = executor_.backend().allocate(bytes.size());
  executor_.backend().upload(source.get(), bytes);
  compute(entry, placeholder(slot::batch, 0, {dtype, entry.variable->shape}, device_), source.get());
}

void FrozenMemory::compute(const Layout::Entry& entry, const Tensor& values, void* source) const {
  if (!entry.packing) return run({{entry.offset, cast(values, entry.dtype)}}, source);
  const Packed packed = pack(values, *entry.packing);
  run({{entry.offset, packed.codes}, {entry.scales_offset(), packed.scales}}, source);
}

void FrozenMemory::run(const std::vector<std::pair<std::int64_t, Tensor>>& parts, void* source) const {
  std::vector<Assignment> assignments;
  assignments.reserve(parts.size());
  for (const auto& [offset, part] : parts)
    assignments.push_back({placeholder(slot::frozen, offset, part.type(), device_), part});
  const auto plan = executor_.plan(optimize(assignments));
  plan->run(executor_.slots({{slot::batch, source}}), plan->whole());
  executor_.backend().synchronize();
}

}  // namespace troupe::detail
