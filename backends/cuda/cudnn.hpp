#pragma once

// cuDNN's graph API, in which everything is a descriptor with attributes.

#include "backends/cuda/tuning.hpp"

namespace troupe::cuda {

class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type);

  cudnnBackendDescriptor_t get() const { return handle_.get(); }

  template <class T>
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, const std::vector<T>& values) {
    check(cudnnBackendSetAttribute(get(), name, type, std::ssize(values), static_cast<const void*>(values.data())));
    return *this;
  }

  template <class T>
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, T value) {
    return set(name, type, std::vector{value});
  }

  Descriptor& set(cudnnBackendAttributeName_t name, const Shape& values) { return set(name, CUDNN_TYPE_INT64, values); }

  /// It keeps the other alive.
  Descriptor& set(cudnnBackendAttributeName_t name, const Descriptor& other) {
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, parts_.emplace_back(other).get());
  }

  Descriptor& finalize();

 private:
  Owned<cudnnBackendDescriptor_t> handle_;
  std::vector<Descriptor> parts_;
};

Owned<cudnnHandle_t> cudnn_handle(Context& context);

/// Operand number `id`, where the inputs are counted first and the outputs after them.
Descriptor describe_tensor(const View& view, std::int64_t id);

struct Engine {
  std::vector<cudnnBackendNumericalNote_t> notes;
  Candidates::value_type build;
};

/// The engines that cuDNN offers for one operation on all the operands, without those that are less exact than the
/// operands' dtype, or than the context asks.
std::vector<Engine> engines_for(const Descriptor& operation, DType dtype, Context& context);

}  // namespace troupe::cuda
