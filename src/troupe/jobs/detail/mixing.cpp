#include "troupe/jobs/detail/mixing.hpp"

#include <fmt/format.h>

#include "troupe/data/detail/images/preparation.hpp"
#include "troupe/graph/detail/trace.hpp"
#include "troupe/jobs/detail/job_data.hpp"
#include "troupe/ops/elementwise.hpp"

namespace troupe::detail {
namespace {

/// 0 is off, and is not written into the run's job: runs from before these keys stay the same job.
double read_strength(const Config& config, std::string_view key, double most, std::string_view what) {
  const double value = config.find<double>(key).value_or(0);
  config.require(value >= 0 && value <= most, key, fmt::format("{} from 0 to {}", what, most));
  return value;
}

std::optional<ColorJitterOptions> read_jitter(const Config& config) {
  constexpr std::string_view key = "data.color_jitter";
  std::vector<double> reach(4);
  if (config.holds<std::vector<double>>(key)) {
    reach = config.get<std::vector<double>>(key);
  } else {
    std::fill_n(reach.begin(), 3, read_strength(config, key, 1, "a number"));
  }
  const auto is_share = [](double value) { return value >= 0 && value <= 1; };
  config.require(reach.size() == 4 && std::ranges::all_of(reach, is_share) && reach[3] <= 0.5, key,
                 "a number, or [brightness, contrast, saturation, hue], each from 0 to 1 and hue at most 0.5");
  if (std::ranges::max(reach) == 0) return {};
  return ColorJitterOptions{reach[0], reach[1], reach[2], reach[3]};
}

std::optional<RandAugmentOptions> read_rand_augment(const Config& config) {
  RandAugmentOptions options{.magnitude = read_strength(config, "data.rand_augment", 30, "a magnitude")};
  constexpr std::string_view key = "data.rand_augment_operations";
  options.operations = config.find<int>(key).value_or(options.operations);
  config.require(options.operations >= 1 && options.operations <= 10, key, "a number from 1 to 10");
  return options.magnitude > 0 ? std::optional(options) : std::nullopt;
}

}  // namespace

Mixing::Mixing(const Config& config, data::Splits data) : data_(std::move(data)) {
  if (const TensorType input = signature_of(data_).input; input.shape.size() != 3 || !is_floating(input.dtype)) return;
  rotation_ = read_strength(config, "data.rotation", 180, "degrees");
  rand_augment_ = read_rand_augment(config);
  jitter_ = read_jitter(config);
  erasing_ = read_strength(config, "data.random_erasing", 1, "a probability");
  mix_ = {read_strength(config, "data.mixup", 100, "an alpha"), read_strength(config, "data.cutmix", 100, "an alpha")};
  for (const char* const key : {"train.batch", "train.micro_batch"}) {
    config.require(mix_.mixup + mix_.cutmix == 0 || config.find<std::int64_t>(key) != 1, key,
                   "at least 2, since data.mixup and data.cutmix mix pairs of images");
  }
}

Tensor Mixing::augmented(const Tensor& inputs) const {
  if (rotation_ == 0 && !rand_augment_ && !jitter_) return random_erasing(inputs, erasing_);
  const auto* const files = dynamic_cast<const ImagePreparation*>(data_.preparation.get());
  const ImageTransform transform = files != nullptr ? files->transform() : ImageTransform();
  const auto by_channel = [&](const std::vector<double>& values) {
    return Tensor(std::vector<float>(values.begin(), values.end()), {std::ssize(values), 1, 1}, inputs.device());
  };
  const Tensor mean = by_channel(transform.mean);
  const Tensor deviation = by_channel(transform.deviation);
  Tensor images = random_rotation((inputs * deviation) + mean, rotation_);
  if (rand_augment_) images = rand_augment(images, *rand_augment_);
  if (jitter_) images = color_jitter(images, *jitter_);
  return random_erasing(cast((images - mean) / deviation, inputs.dtype()), erasing_);
}

Output Mixing::operator()(const Batch& batch, const std::function<Tensor(const Tensor&)>& model,
                          const Head& head) const {
  const bool training = Trace::current() != nullptr && Trace::current()->training;
  if (!training || batch.inputs.rank() != 4) return head(model(batch.inputs), batch.targets);
  if (mix_.mixup + mix_.cutmix == 0) return head(model(augmented(batch.inputs)), batch.targets);

  const auto [images, shares] = mix(augmented(batch.inputs), mix_);
  const Tensor outputs = model(images);
  Output output = head(outputs, batch.targets, shares);
  const Output of_partners = head(outputs, partners(batch.targets), 1 - shares);
  output.loss = output.loss + of_partners.loss;
  output.count = output.count + of_partners.count;
  return output;
}

}  // namespace troupe::detail
