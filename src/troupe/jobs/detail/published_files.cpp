#include "troupe/jobs/detail/published_files.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "troupe/core/detail/encoding.hpp"
#include "troupe/core/detail/file.hpp"
#include "troupe/core/detail/json.hpp"
#include "troupe/core/error.hpp"
#include "troupe/hub/detail/hub.hpp"
#include "troupe/jobs/detail/brought_tokenizer.hpp"
#include "troupe/jobs/detail/classifier_config.hpp"
#include "troupe/jobs/detail/image_processor.hpp"
#include "troupe/jobs/detail/job_data.hpp"
#include "troupe/jobs/detail/published_config.hpp"

namespace troupe::detail {
namespace {

namespace fs = std::filesystem;

/// In safetensors, and in PyTorch.
using DtypeNames = std::pair<std::string_view, std::string_view>;
constexpr DtypeNames dtype_names[] = {{"F32", "float32"}, {"BF16", "bfloat16"}, {"F16", "float16"}};

std::string read_published(const fs::path& file) { return decode_text(read_file(file, 64 << 20), file.string()); }

void take_files(PublishedFiles& files, const fs::path& folder, std::span<const std::string_view> names) {
  for (const std::string_view name : names) {
    if (is_there(folder / name)) files[std::string(name)] = read_published(folder / name);
  }
}

Json vocabulary_among(const PublishedFiles& files) {
  return member(member(json_among(files, "tokenizer.json"), "model"), "vocab");
}

PublishedFiles files_of_model(const ModelSource& source) {
  if (source.job) {
    const fs::path file = source.find("published.json");
    return file.empty() ? PublishedFiles() : parse_published(read_file(file, largest_preparation), file.string());
  }
  PublishedFiles files;
  if (source.folder.empty()) return files;
  take_files(files, source.folder, model_settings_files);
  take_files(files, source.folder, tokenizer_files);
  return files;
}

/// The model's files speak of tokens by their ids, so they do not hold for another vocabulary.
void take_own_tokenizer(PublishedFiles& files, const Config& config) {
  if (config.get<std::string>("data.tokenizer") == "bytes") {
    if (vocabulary_among(files) != vocabulary_among({{"tokenizer.json", data::Tokenizer().json()}})) files.clear();
    return;
  }
  const fs::path path = config.path("data.tokenizer");
  const fs::path file = is_there(path / "tokenizer.json") ? path / "tokenizer.json" : path;
  PublishedFiles own;
  take_files(own, file.parent_path(), tokenizer_files);
  own["tokenizer.json"] = read_published(file);
  if (!files.contains("tokenizer.json") || vocabulary_among(files) == vocabulary_among(own)) own.merge(files);
  files = std::move(own);
}

/// The id of the tokenizer's "bos_token" or the like; null if it names none.
Json special_id(const PublishedFiles& files, std::string_view role, const data::Tokenizer& tokenizer) {
  for (const char* const file : {"tokenizer_config.json", "special_tokens_map.json"}) {
    const Json token = member(json_among(files, file), role);
    const Json& spelling = token.is_object() ? member(token, "content") : token;
    if (!spelling.is_string()) continue;
    for (const std::int32_t id : tokenizer.encode(spelling.get<std::string>())) {
      if (spelling == tokenizer.decode(std::span(&id, 1))) return id;
    }
  }
  return {};
}

/// For a model that came without a config.json. In its data, each text has followed the end of another.
Json special_ids(const PublishedFiles& files, const data::Tokenizer& tokenizer) {
  const Json end = tokenizer.end_of_text() ? Json(*tokenizer.end_of_text()) : Json();
  Json ids{{"bos_token_id", end}, {"eos_token_id", end}, {"pad_token_id", nullptr}};
  for (const std::string role : {"bos_token", "pad_token"}) {
    if (Json id = special_id(files, role, tokenizer); !id.is_null()) ids[role + "_id"] = std::move(id);
  }
  return ids;
}

std::string indented(const Json& json) { return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n"; }

}  // namespace

PublishedFiles published_files(const Config& config, const ModelSource& source) {
  PublishedFiles files = files_of_model(source);
  if (const fs::path adapter = adapter_with_tokenizer(config); !adapter.empty()) {
    for (const std::string_view name : tokenizer_files) files.erase(std::string(name));
    take_files(files, adapter, tokenizer_files);
    take_files(files, adapter, std::array<std::string_view, 1>{"generation_config.json"});
  }
  const bool has_tokenizer =
      config.find<std::string>("data.kind") == "text" || has_conversations(config) || is_text_encoder(config);
  if (has_tokenizer && config.find<std::string>("data.tokenizer")) take_own_tokenizer(files, config);
  return files;
}

Json json_among(const PublishedFiles& files, const std::string& name) {
  return files.contains(name) ? parse_json(files.at(name), name) : Json();
}

std::string keep_published(const Config& config, const ModelSource& source) {
  const PublishedFiles files = published_files(config, source);
  return files.empty() ? "" : indented(files);
}

PublishedFiles parse_published(std::string_view text, std::string_view origin) {
  PublishedFiles files;
  if (text.empty()) return files;
  const Json json = parse_json(text, origin);
  // Only by names that we know, since they become paths.
  for (const auto& names :
       {std::span<const std::string_view>(model_settings_files), std::span<const std::string_view>(tokenizer_files)}) {
    for (const std::string_view name : names) {
      if (const Json& file = member(json, name); file.is_string()) files[std::string(name)] = file.get<std::string>();
    }
  }
  if (files.empty()) throw InputError(fmt::format("{}: is damaged: it holds none of a model's files", origin));
  return files;
}

PublishedFiles files_to_publish(const Config& config, const data::Signature& signature,
                                const data::Tokenizer& tokenizer, PublishedFiles kept) {
  Json json = config_to_publish(config, signature, json_among(kept, "config.json"));
  if (json.is_null()) return {};
  if (config.find<std::string>("data.kind") == "images" && is_transformers_classifier(config))
    kept["preprocessor_config.json"] = indented(image_processor_of(config));
  if (json.contains("model_type") && (is_text_encoder(config) || !is_transformers_classifier(config))) {
    if (!kept.contains("config.json")) json.update(special_ids(kept, tokenizer));
    Json about{{"tokenizer_class", "PreTrainedTokenizerFast"},
               {"model_max_length", config.get<std::int64_t>("model.context")}};
    if (const auto end = tokenizer.end_of_text()) about["eos_token"] = tokenizer.decode(std::span(&*end, 1));
    kept.try_emplace("tokenizer.json", tokenizer.json());
    // Without one, transformers takes an encoder's own kind of tokenizer, which knows its padding and its pairs.
    if (!is_text_encoder(config) || !kept.contains("config.json"))
      kept.try_emplace("tokenizer_config.json", indented(about));
  }
  if (is_text_encoder(config) && !signature.input.shape.empty()) {
    Json about = json_among(kept, "tokenizer_config.json");
    about["model_max_length"] = signature.input.shape.back();  // So that transformers cuts a text where we do.
    kept["tokenizer_config.json"] = indented(about);
  }
  if (json != json_among(kept, "config.json")) kept["config.json"] = indented(json);
  return kept;
}

std::string published_dtype(const PublishedFiles& files) {
  const Json json = json_among(files, "config.json");
  const Json& name = member(json, json.contains("dtype") ? "dtype" : "torch_dtype");
  const auto* const found = std::ranges::find_if(dtype_names, [&](const auto& names) { return name == names.second; });
  return found == std::end(dtype_names) ? "" : std::string(found->first);
}

void declare_dtype(PublishedFiles& files, std::string_view dtype) {
  Json json = json_among(files, "config.json");
  if (!json.contains("model_type") || published_dtype(files) == dtype) return;
  const std::string_view name = std::ranges::find(dtype_names, dtype, &DtypeNames::first)->second;
  if (json.contains("torch_dtype")) json["torch_dtype"] = name;  // transformers has renamed the key.
  if (json.contains("dtype") || !json.contains("torch_dtype")) json["dtype"] = name;
  files["config.json"] = indented(json);
}

}  // namespace troupe::detail
