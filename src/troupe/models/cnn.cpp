#include "troupe/models/cnn.hpp"

#include <fmt/format.h>

#include "troupe/core/error.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/pooling.hpp"

namespace troupe::models {
namespace {

std::int64_t features_after_stages(const CnnOptions& options) {
  Shape shape = options.image;
  if (shape.size() != 3) throw InputError("cnn: expected samples [channels, height, width], got " + to_string(shape));
  for (const std::int64_t channels : options.channels) shape = {channels, shape[1] / 2, shape[2] / 2};
  if (element_count(shape) == 0) {
    throw InputError(
        fmt::format("cnn: {} stages leave nothing of an image {}, since each halves it; give fewer channels",
                    options.channels.size(), to_string(options.image)));
  }
  return element_count(shape);
}

}  // namespace

Cnn::Cnn(const CnnOptions& options)
    : classifier_(*this, "", {features_after_stages(options), options.hidden, options.classes, options.dropout}) {
  for (std::int64_t in = options.image[0]; const std::int64_t out : options.channels) {
    const Module stage(*this, "stages." + std::to_string(stages_.size()));
    stages_.push_back({{stage, "conv", in, out, 3, {.padding = 1, .bias = false}}, {stage, "norm", out}});
    in = out;
  }
}

Tensor Cnn::features(const Tensor& images) const {
  Tensor x = images;
  for (const auto& [conv, norm] : stages_) x = max_pool2d(relu(norm(conv(x))), 2);
  return classifier_.features(x);
}

}  // namespace troupe::models
