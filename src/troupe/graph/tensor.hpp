#pragma once

#include <memory>
#include <vector>

#include "troupe/core/device.hpp"
#include "troupe/core/host_tensor.hpp"

namespace troupe {

namespace detail {
struct Node;
struct TensorAccess;
}  // namespace detail

/// An immutable array on a device, cheap to copy. An op on tensors checks its arguments and records what to compute;
/// reading a value runs whatever it needs.
class Tensor {
 public:
  /// No tensor: only `defined` may be asked of it.
  Tensor() = default;

  /// A copy of values from the host.
  explicit Tensor(const HostTensor& values, Device device = {});

  template <Element T>
  Tensor(const std::vector<T>& values, Shape shape, Device device = {})
      : Tensor(HostTensor(values, std::move(shape)), device) {}

  bool defined() const { return node_ != nullptr; }
  const TensorType& type() const;
  const Shape& shape() const { return type().shape; }
  DType dtype() const { return type().dtype; }
  Device device() const;
  int rank() const { return static_cast<int>(shape().size()); }

  /// The number of elements.
  std::int64_t size() const { return type().size(); }

  /// The size along one dimension; a negative one counts from the end.
  std::int64_t size(int dim) const;

  /// The same values on another device. No gradient flows between devices.
  Tensor to(Device device) const;

  /// Computes the values and copies them to the host. Throws inside a training step, which is traced, not run.
  HostTensor read() const;

  /// As `read`, converted to T, in row-major order.
  template <Element T = float>
  std::vector<T> to_vector() const {
    const HostTensor host = read_as(dtype_of<T>);
    return {host.values<T>().begin(), host.values<T>().end()};
  }

  /// The value of a tensor with one element.
  template <Element T = float>
  T item() const {
    expect_one_element();
    return to_vector<T>().front();
  }

 private:
  friend struct detail::TensorAccess;

  HostTensor read_as(DType dtype) const;
  void expect_one_element() const;

  std::shared_ptr<detail::Node> node_;
  int output_ = 0;
};

}  // namespace troupe
