#include "adapters/libtorch/tensors.hpp"

#include <limits>

#include "troupe/core/error.hpp"

namespace troupe::libtorch::detail {
namespace {

/// A tensor over memory that stays its owner's.
torch::Tensor borrow(const TensorType& type, const void* values) {
  const std::map<DType, torch::Dtype> dtypes{{DType::boolean, torch::kBool},
                                             {DType::u8, torch::kByte},
                                             {DType::i32, torch::kInt},
                                             {DType::bf16, torch::kBFloat16},
                                             {DType::f32, torch::kFloat}};
  return torch::from_blob(const_cast<void*>(values), type.shape, dtypes.at(type.dtype));
}

}  // namespace

TensorType stored_type(const std::string& name, const torch::Tensor& tensor) {
  const std::map<torch::Dtype, DType> dtypes{
      {torch::kBool, DType::boolean},  {torch::kByte, DType::u8},  {torch::kChar, DType::i32},
      {torch::kShort, DType::i32},     {torch::kInt, DType::i32},  {torch::kLong, DType::i32},
      {torch::kBFloat16, DType::bf16}, {torch::kHalf, DType::f32}, {torch::kFloat, DType::f32}};
  const auto found = dtypes.find(tensor.scalar_type());
  if (found == dtypes.end()) {
    throw InputError(c10::str(name, " is of the dtype ", tensor.scalar_type(), ", which cannot be saved; use Float"));
  }
  return {found->second, tensor.sizes().vec()};
}

std::map<std::string, TensorType> stored_types(const Tensors& tensors) {
  std::map<std::string, TensorType> types;
  for (const auto& [name, tensor] : tensors) types[name] = stored_type(name, tensor);
  return types;
}

HostTensor download(const std::string& name, const torch::Tensor& tensor) {
  using Limits = std::numeric_limits<std::int32_t>;
  if (tensor.scalar_type() == torch::kLong && !tensor.clamp(Limits::min(), Limits::max()).equal(tensor)) {
    throw InputError(c10::str(name, " holds an integer of more than 32 bits, which cannot be saved"));
  }
  HostTensor values(stored_type(name, tensor));
  borrow(values.type(), values.bytes().data()).copy_(tensor.detach());
  return values;
}

void upload(const torch::Tensor& tensor, const HostTensor& values) {
  tensor.detach().copy_(borrow(values.type(), values.bytes().data()));
}

torch::Tensor upload(const troupe::detail::Rows& rows, torch::Device device) {
  const torch::Tensor lent = borrow(rows.type, rows.values);
  // LibTorch reuses pinned memory only once the copies out of it are done.
  const auto options = lent.options().dtype(rows.type.dtype == DType::i32 ? torch::kLong : lent.scalar_type());
  return torch::empty(lent.sizes(), options.pinned_memory(device.is_cuda()))
      .copy_(lent)
      .to(device, /*non_blocking=*/true);
}

}  // namespace troupe::libtorch::detail
