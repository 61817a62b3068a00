#include "adapters/libtorch/output.hpp"

#include "adapters/libtorch/tensors.hpp"
#include "troupe/core/error.hpp"

namespace troupe::libtorch {
namespace {

bool has_row_for_each(const torch::Tensor& logits, const torch::Tensor& targets) {
  return logits.defined() && targets.defined() && logits.dim() > 0 &&
         logits.sizes().slice(0, logits.dim() - 1) == targets.sizes();
}

Tensor to_host(const torch::Tensor& tensor) {
  if (!tensor.defined()) return {};
  return Tensor(detail::download("an output", tensor.to(tensor.is_floating_point() ? torch::kFloat : torch::kInt)));
}

}  // namespace

Output classification(const torch::Tensor& logits, const torch::Tensor& targets) {
  if (!has_row_for_each(logits, targets)) {
    throw InputError(c10::str("classification expects logits[..., classes] and targets[...], got ", logits.sizes(),
                              " and ", targets.sizes()));
  }
  constexpr std::int64_t ignored = -1;
  const torch::Tensor rows = logits.reshape({-1, logits.size(-1)}).to(torch::kFloat);
  const torch::Tensor classes = targets.reshape({-1}).to(torch::kLong).clamp_min(ignored);
  return {.loss = torch::cross_entropy_loss(rows, classes, {}, at::Reduction::Sum, ignored),
          .count = classes.ge(0).sum(),
          .logits = logits,
          .targets = targets};
}

Output regression(const torch::Tensor& predictions, const torch::Tensor& targets) {
  if (predictions.sizes() != targets.sizes()) {
    throw InputError(c10::str("regression expects a prediction for each target, got ", predictions.sizes(), " and ",
                              targets.sizes()));
  }
  return {.loss = (predictions.to(torch::kFloat) - targets).square().sum(),
          .count = torch::tensor(targets.numel()),
          .targets = targets,
          .predictions = predictions};
}

troupe::Output detail::on_host(const Output& output, bool with_logits) {
  torch::Tensor predictions = output.predictions;
  if (!predictions.defined() && has_row_for_each(output.logits, output.targets)) {
    predictions = output.logits.argmax(-1).masked_fill(output.targets.lt(0), -1);
  }
  return {.loss = to_host(output.loss.reshape({})),
          .count = to_host(output.count.reshape({})),
          .logits = with_logits ? to_host(output.logits) : Tensor(),
          .targets = to_host(output.targets),
          .predictions = to_host(predictions)};
}

}  // namespace troupe::libtorch
