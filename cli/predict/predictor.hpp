#pragma once

#include <map>

#include "troupe/data/preparation.hpp"
#include "troupe/train/detail/compiled_function.hpp"
#include "troupe/train/detail/traced_task.hpp"

namespace troupe::cli {

/// What a model says of some samples, a row for each. It is valid until the model is asked again.
struct Predictions {
  std::span<const float> values;
  bool are_logits = false;  ///< One for each class; or else the number that is predicted.
  std::int64_t outputs = 0;
  std::int64_t embedding_width = 0;

  std::span<const float> outputs_of(std::size_t row) const { return values.subspan(row * stride(), outputs); }

  std::span<const float> embedding_of(std::size_t row) const {
    return values.subspan((row * stride()) + outputs, embedding_width);
  }

  std::size_t stride() const { return outputs + embedding_width; }
};

/// A task's forward pass, compiled once for each shape of batch that it meets.
class Predictor {
 public:
  /// The model has its weights. A batch has at most `largest_batch` samples.
  Predictor(detail::TracedTask task, Device device, std::int64_t largest_batch, bool with_embeddings);

  /// Throws an InputError if the task has no class or number for each sample, or no embeddings that were asked for.
  Predictions operator()(std::span<const data::Sample> samples);

 private:
  detail::CompiledFunction& compiled_for(const std::array<TensorType, 2>& types, std::int64_t samples);
  Tensor forward(std::span<const Tensor> arguments, std::int64_t samples);

  detail::TracedTask task_;
  Device device_;
  std::int64_t largest_batch_;
  bool with_embeddings_;
  Predictions layout_;
  std::optional<detail::LoadedModel> model_;
  std::map<detail::BatchSize, detail::CompiledFunction> functions_;
};

}  // namespace troupe::cli
