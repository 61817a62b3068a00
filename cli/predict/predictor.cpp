#include "cli/predict/predictor.hpp"

#include <algorithm>
#include <bit>

#include "troupe/core/error.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/shaping.hpp"
#include "troupe/train/detail/forward_pass.hpp"

namespace troupe::cli {
namespace {

/// The last sample fills the rows that are left.
HostTensor stacked(std::span<const data::Sample> samples, HostTensor data::Sample::* part, std::int64_t rows) {
  TensorType type = (samples[0].*part).type();
  type.shape.insert(type.shape.begin(), rows);
  HostTensor stack(type);
  auto to = stack.bytes().begin();
  for (std::int64_t row = 0; row < rows; ++row) {
    to = std::ranges::copy((samples[std::min(row, std::ssize(samples) - 1)].*part).bytes(), to).out;
  }
  return stack;
}

}  // namespace

Predictor::Predictor(detail::TracedTask task, Device device, std::int64_t largest_batch, bool with_embeddings)
    : task_(std::move(task)), device_(device), largest_batch_(largest_batch), with_embeddings_(with_embeddings) {
  task_.model.train(false);
}

Tensor Predictor::forward(std::span<const Tensor> arguments, std::int64_t samples) {
  const Output output = task_.forward({arguments[0], arguments[1]});
  const std::int64_t classes = std::ssize(task_.data.preparation->signature().classes);
  layout_.are_logits = output.logits.defined() && output.logits.shape() == Shape{samples, classes};
  if (!layout_.are_logits && !(output.predictions.defined() && output.predictions.size() == samples)) {
    throw InputError("predict needs a task that gives one class, or one number, for each sample");
  }
  layout_.outputs = layout_.are_logits ? classes : 1;
  Tensor answers =
      reshape(cast(layout_.are_logits ? output.logits : output.predictions, DType::f32), {samples, layout_.outputs});
  if (!with_embeddings_) return answers;
  if (!output.embeddings.defined() || output.embeddings.rank() != 2 || output.embeddings.size(0) != samples) {
    throw InputError("--embeddings needs a task whose Output has `embeddings`, with a row for each sample");
  }
  layout_.embedding_width = output.embeddings.size(1);
  return concat({answers, cast(output.embeddings, DType::f32)}, 1);
}

detail::CompiledFunction& Predictor::compiled_for(const std::array<TensorType, 2>& types, std::int64_t samples) {
  const auto function = [&](std::span<const Tensor> arguments) { return forward(arguments, samples); };
  if (!model_) {
    const auto find_weights = [&] {
      detail::Trace::current()->samples = samples;
      return function(std::array{detail::placeholder(detail::slot::batch, 0, types[0], device_),
                                 detail::placeholder(detail::slot::batch, 0, types[1], device_)});
    };
    model_.emplace(task_.model, find_weights, device_);
  }
  return functions_.try_emplace({samples, types[0].shape}, model_->inference(), samples, types, function).first->second;
}

Predictions Predictor::operator()(std::span<const data::Sample> samples) {
  // So that the ends of a file's parts make few shapes.
  const auto rows = std::min<std::int64_t>(std::bit_ceil(samples.size()), largest_batch_);
  HostTensor inputs = stacked(samples, &data::Sample::input, rows);
  if (task_.packing) inputs = task_.packing.pack(inputs.bytes(), rows);
  const HostTensor targets = stacked(samples, &data::Sample::target, rows);
  detail::CompiledFunction& function = compiled_for({inputs.type(), targets.type()}, rows);
  std::ranges::copy(inputs.bytes(), function.argument(0).begin());
  std::ranges::copy(targets.bytes(), function.argument(1).begin());
  layout_.values = function();
  return layout_;
}

}  // namespace troupe::cli
