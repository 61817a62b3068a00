#pragma once

#include "troupe/jobs/detail/mixing.hpp"

namespace troupe::detail {

/// For a model that has `features` of a batch's inputs, and can `classify` those: with the job's loss and any mixing.
template <class Model>
Task supervised_task(const Config& config, const Model& model, const data::Splits& data) {
  const Mixing mixing(config, data);
  return {model, mixing.data(), [mixing, head = Head(config, data)](const Model& net, const Batch& batch) {
            Tensor features;
            const auto outputs = [&](const Tensor& inputs) { return net.classify(features = net.features(inputs)); };
            Output output = mixing(batch, outputs, head);
            output.embeddings = features;
            return output;
          }};
}

}  // namespace troupe::detail
