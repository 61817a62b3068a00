#include "troupe/jobs/detail/config_fields.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "troupe/core/error.hpp"

namespace troupe::detail {

Json value_at(const Json& json, const char* pointer) {
  return json.contains(Json::json_pointer(pointer)) ? json.at(Json::json_pointer(pointer)) : Json();
}

void refuse_setting(const std::filesystem::path& file, const char* pointer, const Json& value,
                    std::string_view expected) {
  throw InputError(fmt::format("{}: {} is {:.200}, expected {}", file.string(), pointer + 1,
                               value.is_null() ? "missing" : value.dump(), expected));
}

void expect_settings(const Json& json, const Json& constants, std::string_view kind,
                     const std::filesystem::path& file) {
  Json all = constants;
  all.emplace("quantization_config", nullptr);
  for (const auto& item : all.items()) {
    const Json& value = member(json, item.key());
    if (value.is_null() || value == item.value()) continue;
    refuse_setting(file, ("/" + item.key()).c_str(), value,
                   fmt::format("{}, which is all that Troupe's {} computes", item.value().dump(), kind));
  }
}

bool adopt_value(const Config& config, std::string_view key, const Json& value, const std::filesystem::path& file) {
  if (value.is_boolean()) {
    config.get(key, value.get<bool>());
  } else if (value.is_number()) {
    config.get(key, value.get<double>());
  } else if (value.is_string()) {
    config.get(key, value.get<std::string>());
  } else if (value.is_array() && std::ranges::all_of(value, &Json::is_number)) {
    if (!config.holds<double>(key)) config.get(key, value.get<std::vector<double>>());  // One may stand for all.
  } else {
    return false;
  }
  // The shapes of the weights show no fault in these.
  if (key == "model.heads" || key == "model.kv_heads") {
    config.require(value == config.get<std::int64_t>(key), key,
                   fmt::format("{}, as in {}", value.dump(), file.string()));
  }
  return true;
}

void adopt_kind(const Config& config, const std::string& kind) {
  config.require(config.get("model.kind", kind) == kind, "model.kind", fmt::format(R"("{}", as model.from is)", kind));
}

void adopt_fields(const Config& config, const Json& json, std::span<const ConfigField> fields,
                  const std::filesystem::path& file) {
  for (const auto& [pointer, key, is_required] : fields) {
    const Json value = value_at(json, pointer);
    if (value.is_null() && !is_required) continue;
    if (!adopt_value(config, key, value, file))
      refuse_setting(file, pointer, value, fmt::format("a value for {}", key));
  }
}

Json value_in(const Config& config, const std::string& key) {
  const auto entries = config.entries();
  const Json value = entries.contains(key) ? Json::parse(entries.at(key), nullptr, /*allow_exceptions=*/false) : Json();
  return value.is_discarded() ? Json() : value;
}

void publish_fields(Json& json, const Config& config, std::span<const ConfigField> fields) {
  for (const ConfigField& field : fields) {
    const Json ours = value_in(config, field.key);
    if (!ours.is_null() && ours != value_at(json, field.pointer)) json[Json::json_pointer(field.pointer)] = ours;
  }
}

}  // namespace troupe::detail
