#include "troupe/graph/tensor.hpp"

#include "troupe/graph/detail/eager.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/elementwise.hpp"

namespace troupe {

Tensor::Tensor(const HostTensor& values, Device device) : Tensor(detail::upload(values, device)) {}

const TensorType& Tensor::type() const { return detail::node_of(*this).types[output_]; }

Device Tensor::device() const { return detail::node_of(*this).device; }

std::int64_t Tensor::size(int dim) const { return shape()[detail::resolve_dim("size", dim, rank())]; }

Tensor Tensor::to(Device device) const { return device == this->device() ? *this : Tensor(read(), device); }

HostTensor Tensor::read() const { return detail::download(*this); }

HostTensor Tensor::read_as(DType dtype) const { return cast(*this, dtype).read(); }

void Tensor::expect_one_element() const { detail::expect(size() == 1, "item", "a tensor with one element", {*this}); }

}  // namespace troupe
