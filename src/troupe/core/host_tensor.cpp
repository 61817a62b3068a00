#include "troupe/core/host_tensor.hpp"

#include <fmt/format.h>

#include "troupe/core/detail/huge_pages.hpp"
#include "troupe/core/error.hpp"

namespace troupe {

HostTensor::HostTensor(TensorType type, std::span<const std::byte> bytes)
    : type_(std::move(type)), bytes_(detail::reserve_huge_pages(bytes.size())) {
  bytes_.assign(bytes.begin(), bytes.end());
  if (bytes.size() != type_.bytes()) {
    throw InputError(fmt::format("a tensor {} takes {} values, got {}", to_string(type_), type_.size(),
                                 bytes.size() / size_of(type_.dtype)));
  }
}

void HostTensor::expect(DType dtype) const {
  if (dtype != type_.dtype) {
    throw InputError(fmt::format("a tensor {} cannot be read as {}", to_string(type_), name_of(dtype)));
  }
}

}  // namespace troupe
