#include "troupe/train/detail/frozen_memory.hpp"

#include <algorithm>
#include <cstring>

#include "troupe/ops/detail/packed_weight.hpp"
#include "troupe/ops/detail/shaping.hpp"
#include "troupe/ops/elementwise.hpp"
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
  for (const Layout::Entry& entry : layout.frozen) {
    const Variable& variable = *entry.variable;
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
  if (entry.packing) return entry.variable->initial(seed_, device_).read();
  HostTensor kept({entry.dtype, entry.variable->shape});
  executor_.backend().read(kept.bytes(), address(entry));
  HostTensor values = cast(Tensor(kept), DType::f32).read();
  if (entry.channels_last()) rearrange(values.bytes(), values.type(), false);
  return values;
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

/// The values may read the slot `batch`, which is `source`.
void FrozenMemory::compute(const Layout::Entry& entry, const Tensor& values, void* source) const {
  std::vector<Assignment> assignments;
  const auto keep = [&](std::int64_t offset, const Tensor& part) {
    assignments.push_back({placeholder(slot::frozen, offset, part.type(), device_), part});
  };
  if (entry.packing) {
    const Packed packed = pack(values, *entry.packing);
    keep(entry.offset, packed.codes);
    keep(entry.scales_offset(), packed.scales);
  } else {
    keep(entry.offset, cast(values, entry.dtype));
  }
  const auto plan = executor_.plan(optimize(assignments));
  plan->run(executor_.slots({{slot::batch, source}}), plan->whole());
  executor_.backend().synchronize();
}

}  // namespace troupe::detail
