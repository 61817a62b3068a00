#include "troupe/jobs/detail/brought_tokenizer.hpp"

#include <fmt/format.h>

#include "troupe/core/detail/json.hpp"
#include "troupe/data/detail/tokenizer/rules.hpp"
#include "troupe/data/detail/tokenizer/tokenizer_class.hpp"

namespace troupe::detail {
namespace {

/// A tokenizer may add tokens that its model has no row for, as Gemma 3's does for images. Their names become text.
data::Tokenizer within_vocabulary(const data::Tokenizer& tokenizer, std::int64_t rows, const std::string& origin) {
  if (tokenizer.size() <= rows || tokenizer.end_of_text() >= rows) return tokenizer;
  Json json = parse_json(tokenizer.json(), origin);
  Json kept = Json::array();
  for (const Json& token : member(json, "added_tokens")) {
    if (tokenizer.find(token.at("content").get<std::string>()) < rows) kept.push_back(token);
  }
  json["added_tokens"] = std::move(kept);
  const auto end = tokenizer.end_of_text() ? std::optional(rules_of(tokenizer).end_of_text_name) : std::nullopt;
  return data::Tokenizer::parse(json.dump(), origin, end);
}

/// Its older files may do in place of a tokenizer.json.
bool is_folder_of_encoder(const ModelSource& source) {
  if (source.folder.empty()) return false;
  return !source.find("vocab.txt").empty() || !model_of_class(settings_in(source.folder)).empty();
}

}  // namespace

std::filesystem::path adapter_with_tokenizer(const Config& config) {
  const bool has_one = config.holds<std::string>("lora.from") && is_there(config.path("lora.from") / "tokenizer.json");
  return has_one ? config.path("lora.from") : std::filesystem::path();
}

data::Tokenizer brought_tokenizer(const Config& config, const ModelSource& source,
                                  const data::Preparation* preparation) {
  const std::filesystem::path adapter = adapter_with_tokenizer(config);
  if (adapter.empty() && source.job && preparation != nullptr && preparation->tokenizer() != nullptr)
    return *preparation->tokenizer();
  std::filesystem::path file = adapter.empty() ? source.find("tokenizer.json") : adapter / "tokenizer.json";
  if (file.empty() && is_folder_of_encoder(source)) file = source.folder;
  config.require(!file.empty(), "data.tokenizer",
                 fmt::format(R"(the path of the model's tokenizer.json, or "bytes": {} has none, and vocab.json, )"
                             "merges.txt and tokenizer.model are not read",
                             source.weights.string()));
  const data::Tokenizer tokenizer = data::Tokenizer::load(file);
  return within_vocabulary(tokenizer, config.find<std::int64_t>("model.vocab").value_or(tokenizer.size()),
                           file.string());
}

}  // namespace troupe::detail
