#pragma once

// Between the settings in a published JSON file and a job's keys.

#include <span>

#include "troupe/core/config.hpp"
#include "troupe/core/detail/json.hpp"

namespace troupe::detail {

/// A setting that has a key in the job.
struct ConfigField {
  const char* pointer;
  const char* key;
  bool is_required = false;
};

/// Null if there is nothing.
Json value_at(const Json& json, const char* pointer);

/// Null if the job lacks the key. TOML and JSON spell numbers, words and lists of them alike.
Json value_in(const Config& config, const std::string& key);

[[noreturn]] void refuse_setting(const std::filesystem::path& file, const char* pointer, const Json& value,
                                 std::string_view expected);

/// Refuses quantized weights, and a setting that is there and is not as in `constants`.
void expect_settings(const Json& json, const Json& constants, std::string_view kind, const std::filesystem::path& file);

/// Makes a value the default of a key. False for one that no key can hold.
bool adopt_value(const Config& config, std::string_view key, const Json& value, const std::filesystem::path& file);

void adopt_kind(const Config& config, const std::string& kind);

void adopt_fields(const Config& config, const Json& json, std::span<const ConfigField> fields,
                  const std::filesystem::path& file);

/// Writes each of the job's values that is not what `json` says already.
void publish_fields(Json& json, const Config& config, std::span<const ConfigField> fields);

}  // namespace troupe::detail
