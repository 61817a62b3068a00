#include "troupe/jobs/detail/image_processor.hpp"

#include <algorithm>

#include "troupe/jobs/detail/config_fields.hpp"

namespace troupe::detail {
namespace {

constexpr int pillow_bilinear = 2;
constexpr int pillow_bicubic = 3;

/// A size is a number, or an object with the shorter side or with both. 0 if it is none of those.
double side_in(const Json& size) {
  for (const Json& side : {size, member(size, "shortest_edge"), member(size, "height")}) {
    if (side.is_number()) return side.get<double>();
  }
  return 0;
}

}  // namespace

void adopt_image_processor(const Config& config, const std::filesystem::path& file) {
  Json json = read_json(file, 1 << 20);
  if (member(json, "do_normalize") == false) json.update({{"image_mean", 0}, {"image_std", 1}});
  const double scaled = side_in(member(json, "size"));
  const double cropped = member(json, "do_center_crop") == false ? 0 : side_in(member(json, "crop_size"));
  if (scaled > 0) {
    json["size"] = cropped > 0 ? cropped : scaled;
    json.emplace("crop_pct", cropped > 0 ? std::min(cropped / scaled, 1.0) : 1.0);
  }
  if (member(json, "image_mean").is_array()) json["channels"] = json["image_mean"].size();
  json["resample"] = member(json, "resample") == pillow_bicubic ? "bicubic" : "bilinear";
  constexpr ConfigField fields[] = {{"/size", "data.size"},           {"/crop_pct", "data.crop_ratio"},
                                    {"/channels", "data.channels"},   {"/image_mean", "data.mean"},
                                    {"/image_std", "data.deviation"}, {"/resample", "data.interpolation"}};
  adopt_fields(config, json, fields, file);
}

Json image_processor_of(const Config& config) {
  const auto size = config.get<std::int64_t>("data.size");
  const auto scaled = static_cast<std::int64_t>(static_cast<double>(size) / config.get<double>("data.crop_ratio"));
  return {{"image_processor_type", "BitImageProcessor"},  // It scales the shorter side and crops, for any model.
          {"do_convert_rgb", config.get<int>("data.channels") == 3},
          {"size", {{"shortest_edge", scaled}}},
          {"resample", config.get<std::string>("data.interpolation") == "bicubic" ? pillow_bicubic : pillow_bilinear},
          {"do_center_crop", true},
          {"crop_size", {{"height", size}, {"width", size}}},
          {"image_mean", value_in(config, "data.mean")},
          {"image_std", value_in(config, "data.deviation")}};
}

}  // namespace troupe::detail
