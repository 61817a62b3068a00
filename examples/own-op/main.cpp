// Two ops of your own, each with a kernel for the CPU and one for CUDA: an activation with a gradient, and non-maximum
// suppression. The program checks both on every device present. In a model they are used like any other op.

#include <algorithm>
#include <iostream>
#include <troupe/troupe.hpp>

#include "kernels.hpp"

using namespace troupe;

namespace {

void snake_on_cpu(const KernelCall& call) {
  const std::int64_t size = call.input_types[0].size();
  const std::int64_t channels = call.input_types[1].size();
  for (std::int64_t i = 0; i < size; ++i) {
    call.output<float>(0)[i] = snake_of(call.input<float>(0)[i], call.input<float>(1)[i % channels]);
  }
}

/// x + sin(alpha x)^2 / alpha, for x[rows, channels] and alpha[channels].
Tensor snake(const Tensor& x, const Tensor& alpha) {
  if (x.rank() != 2 || alpha.shape() != Shape{x.size(1)})
    throw InputError("snake: expected x[rows, channels] and alpha[channels]");
  CustomOp op{.name = "snake", .cpu = snake_on_cpu};
#ifdef WITH_CUDA
  op.cuda = snake_on_cuda;
#endif
  // The kernels know only f32.
  const std::vector inputs{cast(x, DType::f32), cast(alpha, DType::f32)};
  const Tensor y = op(inputs, {inputs[0].type()})[0];

  // A rule is written with ops, which may be your own too.
  const auto rule = [](const Gradient& at) {
    const Tensor& x = at.inputs[0];
    const Tensor& alpha = at.inputs[1];
    const Tensor wave = sin(2 * alpha * x);
    return std::vector{at.gradient * (1 + wave), sum(at.gradient * ((x * wave) - (at.value - x)) / alpha, {0})};
  };
  return cast(with_gradient(y, inputs, rule), x.dtype());
}

void suppress_on_cpu(const KernelCall& call, float overlap) {
  const std::int64_t count = call.output_types[0].size();
  const Box* const boxes = call.input<Box>(0);
  bool* const kept = call.output<bool>(0);
  std::fill_n(kept, count, true);
  for (std::int64_t i = 0; i < count; ++i) {
    for (std::int64_t j = i + 1; kept[i] && j < count; ++j) kept[j] = kept[j] && !boxes[i].overlaps(boxes[j], overlap);
  }
}

/// Which of boxes[n, 4] no kept box with a higher score overlaps. It is a mask, since a shape cannot depend on values.
Tensor non_maximum_suppression(const Tensor& boxes, const Tensor& scores, float overlap) {
  if (boxes.shape() != Shape{scores.size(), 4}) throw InputError("nms: expected boxes[n, 4] and scores[n]");
  CustomOp op{.name = "nms", .cpu = [=](const KernelCall& call) { suppress_on_cpu(call, overlap); }};
#ifdef WITH_CUDA
  op.cuda = [=](const KernelCall& call) { suppress_on_cuda(call, overlap); };
#endif
  const Tensor order = argsort(scores, 0, true);
  const Tensor kept = op({index_select(cast(boxes, DType::f32), 0, order)}, {{DType::boolean, {scores.size()}}})[0];
  return index_select(kept, 0, argsort(order));
}

bool snake_matches_its_formula(Device device) {
  const Tensor x = randn({40, 8}, {device});
  const Tensor alpha = rand({8}, {device}) + 0.5;
  const auto with_gradients = [&](const Tensor& y) {
    const std::vector<Tensor> slopes = gradients(sum(square(y)), {x, alpha});
    return concat({flatten(y), flatten(slopes[0]), slopes[1]}, 0);
  };
  const Tensor expected = with_gradients(x + (square(sin(alpha * x)) / alpha));
  return all(abs(with_gradients(snake(x, alpha)) - expected) <= 1e-4 * (1 + abs(expected))).item() == 1;
}

// The second box suppresses the first (9 / 11 of their union), which so cannot suppress the third (8 / 12).
bool suppression_keeps_the_best(Device device) {
  const Tensor boxes(std::vector<float>{1, 0, 11, 1, 0, 0, 10, 1, 3, 0, 13, 1, 20, 20, 21, 21}, {4, 4}, device);
  const Tensor scores(std::vector{0.8F, 0.9F, 0.7F, 0.1F}, {4}, device);
  return non_maximum_suppression(boxes, scores, 0.6F).to_vector<int>() == std::vector{0, 1, 1, 1};
}

}  // namespace

int main() try {
  bool all_right = true;
  for (const DeviceInfo& info : list_devices()) {
    const bool right = snake_matches_its_formula(info.device) && suppression_keeps_the_best(info.device);
    std::cout << to_string(info.device) << (right ? ": both ops are right\n" : ": an op is wrong\n");
    all_right = all_right && right;
  }
  return all_right ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
