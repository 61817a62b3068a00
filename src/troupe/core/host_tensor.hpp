#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "troupe/core/shape.hpp"

namespace troupe {

/// Values in the host's memory, in row-major order: what files hold and what data sets yield.
class HostTensor {
 public:
  HostTensor() = default;

  /// All zeros.
  explicit HostTensor(TensorType type) : type_(std::move(type)), bytes_(type_.bytes()) {}

  /// A copy of `bytes`. Throws unless they fill the type exactly.
  HostTensor(TensorType type, std::span<const std::byte> bytes);

  template <Element T>
  HostTensor(const std::vector<T>& values, Shape shape)
      : HostTensor({dtype_of<T>, std::move(shape)}, std::as_bytes(std::span(values))) {}

  /// A scalar.
  template <Element T>
  explicit HostTensor(T value) : HostTensor(std::vector<T>{value}, {}) {}

  const TensorType& type() const { return type_; }
  std::span<std::byte> bytes() { return bytes_; }
  std::span<const std::byte> bytes() const { return bytes_; }

  /// The elements. Throws unless T is their type.
  template <Element T>
  std::span<const T> values() const {
    expect(dtype_of<T>);
    return {reinterpret_cast<const T*>(bytes_.data()), bytes_.size() / sizeof(T)};
  }

  bool operator==(const HostTensor&) const = default;

 private:
  void expect(DType dtype) const;

  TensorType type_{.shape = {0}};
  std::vector<std::byte> bytes_;
};

using NamedTensors = std::map<std::string, HostTensor>;

}  // namespace troupe
