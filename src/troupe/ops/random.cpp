#include "troupe/ops/random.hpp"

#include <atomic>

#include "troupe/graph/detail/node.hpp"
#include "troupe/graph/detail/trace.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/detail/random.hpp"
#include "troupe/ops/elementwise.hpp"

namespace troupe {
namespace detail {
namespace {

std::atomic<std::uint64_t> process_seed = 0;
std::atomic<std::uint64_t> process_stream = 0;

Tensor counters_for(std::uint64_t key, Device device) {
  const RandomCounters counters{.key = key};
  return Tensor(HostTensor(RandomCounters::type(), std::as_bytes(std::span(&counters, 1))), device);
}

Tensor draw(Random::Kind kind, const Shape& shape, Device device, double probability = 0) {
  Random op;
  op.kind = kind;
  op.probability = static_cast<float>(probability);
  const auto [stream, counters] = next_random_stream(shape, device);
  op.stream = stream;
  return apply(op, {counters}, {kind == Random::Kind::below ? DType::boolean : DType::f32, shape});
}

Tensor draw_floats(Random::Kind kind, const Shape& shape, const TensorOptions& options) {
  const DType dtype = options.dtype.value_or(options.device.default_float);
  expect(is_floating(dtype), kind == Random::Kind::uniform ? "rand" : "randn", "a floating-point dtype");
  return cast(draw(kind, shape, options.device), dtype);
}

}  // namespace

std::pair<RandomStream, Tensor> next_random_stream(const Shape& shape, Device device) {
  Trace* const trace = Trace::current();
  if (trace == nullptr) return {{.number = process_stream++}, counters_for(process_seed, device)};
  RandomStream stream{.number = trace->next_random_stream++};
  if (trace->is_packed) {
    stream.words_per_sample = std::uint64_t{1} << 40;  // Enough that no two micro-batches share a word.
  } else if (!shape.empty() && shape.front() % trace->samples == 0) {
    stream.words_per_sample = element_count(shape) / trace->samples;
  }
  return {stream, trace->counters};
}

Tensor keyed_random(Random::Kind kind, const Shape& shape, std::uint64_t key, Device device) {
  Random op;
  op.kind = kind;
  return apply(op, {counters_for(key, device)}, {DType::f32, shape});
}

}  // namespace detail

void manual_seed(std::uint64_t seed) {
  detail::process_seed = seed;
  detail::process_stream = 0;
}

Tensor rand(const Shape& shape, const TensorOptions& options) {
  return detail::draw_floats(detail::Random::Kind::uniform, shape, options);
}

Tensor randn(const Shape& shape, const TensorOptions& options) {
  return detail::draw_floats(detail::Random::Kind::normal, shape, options);
}

Tensor dropout(const Tensor& x, double p) {
  detail::expect(is_floating(x.dtype()), "dropout", "a floating-point tensor", {x});
  detail::expect(p >= 0 && p <= 1, "dropout", "a probability from 0 to 1");
  if (p == 0) return x;
  const Tensor kept = detail::draw(detail::Random::Kind::below, x.shape(), x.device(), 1 - p);
  return where(kept, x * (p < 1 ? 1 / (1 - p) : 0), 0);
}

}  // namespace troupe
