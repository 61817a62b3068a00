#include "troupe/data/detail/images/keys.hpp"

#include <fmt/format.h>

#include <numeric>

#include "troupe/core/detail/edition.hpp"
#include "troupe/core/detail/keys.hpp"
#include "troupe/data/detail/images/preparation.hpp"
#include "troupe/data/detail/valid_key.hpp"

namespace troupe::detail {
namespace {

/// A number for each channel. The job may give one for all.
std::vector<double> read_channels(const Config& config, std::string_view key, std::size_t channels,
                                  std::vector<double> fallback) {
  if (fallback.size() != channels) {
    fallback.assign(channels, std::reduce(fallback.begin(), fallback.end()) / static_cast<double>(fallback.size()));
  }
  auto values = config.holds<double>(key) ? std::vector(channels, config.get<double>(key)) : config.get(key, fallback);
  config.require(values.size() == channels, key, fmt::format("a number, or a list of {} (data.channels)", channels));
  return values;
}

}  // namespace

data::Splits read_images(const Config& config, data::ImageOptions defaults, const data::Preparation* first) {
  data::ImageOptions options = std::move(defaults);
  const auto* const learnt = is_first_edition() ? nullptr : dynamic_cast<const ImagePreparation*>(first);
  if (learnt != nullptr) {
    const ImageTransform& before = learnt->transform();
    options.size = before.height;
    options.mean = before.mean;
    options.deviation = before.deviation;
    options.crop_ratio = before.crop_ratio;
    options.interpolation = before.interpolation;
  }
  options.crops_as_transformers |= learnt != nullptr && learnt->transform().crops_as_transformers;
  options.path = config.path("data.path");
  read_valid(config, "a folder", options.valid);
  const int channels = config.get("data.channels", static_cast<int>(options.mean.size()));
  config.require(channels == 1 || channels == 3, "data.channels", "3 for colour or 1 for grey");
  options.size = config.get("data.size", options.size);
  options.mean = read_channels(config, "data.mean", channels, options.mean);
  options.deviation = read_channels(config, "data.deviation", channels, options.deviation);
  options.crop_ratio = config.get("data.crop_ratio", options.crop_ratio);
  options.interpolation =
      read_row(config, "data.interpolation", filters, std::string(filter_of(options.interpolation).name)).interpolation;
  options.min_area = config.get("data.min_area", options.min_area);
  options.flip = config.get("data.flip", ImageTransform::of(options).flip);
  if (const auto verify = config.find<bool>("data.verify")) options.verify = verify;
  if (const auto fault = ImageTransform::of(options).fault()) {
    config.require(false, fmt::format("data.{}", fault->option), fault->expected);
  }
  return images_after(learnt, options);
}

}  // namespace troupe::detail
