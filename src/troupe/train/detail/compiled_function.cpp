#include "troupe/train/detail/compiled_function.hpp"

#include <cstring>

#include "troupe/ops/elementwise.hpp"
#include "troupe/train/detail/forward_pass.hpp"

namespace troupe::detail {

CompiledFunction::CompiledFunction(const Inference& weights, std::int64_t samples, std::span<const TensorType> types,
                                   const Function& function)
    : executor_(weights.executor) {
  std::size_t result_bytes = 0;
  plan_ = weights.compile([&] {
    Trace::current()->samples = samples;
    std::vector<Tensor> arguments;
    for (std::int64_t end = sizeof(RandomCounters); const TensorType& type : types) {
      const std::int64_t begin = (end + 255) / 256 * 256;
      end = begin + static_cast<std::int64_t>(type.bytes());
      places_.push_back({begin, end});
      arguments.push_back(
          placeholder(slot::batch, begin / static_cast<std::int64_t>(size_of(type.dtype)), type, weights.device));
    }
    const Tensor result = cast(function(arguments), DType::f32);
    result_bytes = result.type().bytes();
    return std::vector<Assignment>{{placeholder(slot::results, 0, result.type(), weights.device), result}};
  });
  arguments_ = executor_.backend().make_staging(places_.back().end);
  on_device_ = executor_.backend().allocate(result_bytes);
  result_ = executor_.backend().make_staging(result_bytes);
}

std::span<std::byte> CompiledFunction::argument(std::size_t number) const {
  return arguments_->host().subspan(places_[number].begin, places_[number].size());
}

std::span<const float> CompiledFunction::operator()(RandomCounters counters) {
  std::memcpy(arguments_->host().data(), &counters, sizeof counters);
  arguments_->send(places_.back().end);
  plan_->replay(executor_.slots({{slot::batch, arguments_->acquire()}, {slot::results, on_device_.get()}}),
                plan_->whole());
  arguments_->release();
  result_->fetch(on_device_.get());
  const std::span<const std::byte> bytes = result_->host();
  return {reinterpret_cast<const float*>(bytes.data()), bytes.size() / sizeof(float)};
}

}  // namespace troupe::detail
