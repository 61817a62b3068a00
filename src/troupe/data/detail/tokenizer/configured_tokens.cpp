#include "troupe/data/detail/tokenizer/configured_tokens.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace troupe::detail {
namespace {

/// An empty object if there is no such file.
Json read_settings(const SettingsFiles& files, const std::string& name) {
  Json settings = files(name);
  return settings.is_object() ? std::move(settings) : Json::object();
}

/// As a tokenizer.json lists it, but for the id.
Json entry_of_token(const Json& token, bool special) {
  special |= member(token, "special") == true;
  Json entry{{"content", content_of_token(token)}, {"special", special}, {"normalized", !special}};
  entry["single_word"] = entry["lstrip"] = entry["rstrip"] = false;
  for (const char* const name : {"single_word", "lstrip", "rstrip", "normalized"}) {
    if (member(token, name).is_boolean()) entry[name] = token[name];
  }
  return entry;
}

/// In the order in which transformers numbers those that are new.
std::vector<Json> special_tokens_in(const Json& settings) {
  std::vector<Json> tokens;
  for (const char* const role : {"bos", "eos", "unk", "sep", "pad", "cls", "mask"}) {
    tokens.push_back(member(settings, std::string(role) + "_token"));
  }
  for (const auto& [name, token] : settings.get_ref<const Json::object_t&>()) {
    if (name.ends_with("_token")) tokens.push_back(token);
  }
  for (const char* const list : {"extra_special_tokens", "additional_special_tokens"}) {
    for (const Json& token : member(settings, list)) tokens.push_back(token);
  }
  std::erase_if(tokens, [](const Json& token) { return content_of_token(token).empty(); });
  return tokens;
}

/// The ids that a model has for these tokens. Unigram's vocabulary is a list, and too long to be indexed for so few.
Json ids_in_vocabulary(const Json& vocabulary, const std::unordered_set<std::string>& names) {
  Json ids = Json::object();
  if (vocabulary.is_object()) {
    for (const std::string& name : names) {
      if (vocabulary.contains(name)) ids[name] = vocabulary[name];
    }
    return ids;
  }
  for (std::size_t id = 0; id < vocabulary.size(); ++id) {
    const Json& entry = vocabulary[id];
    const std::string name = entry.is_array() && !entry.empty() ? content_of_token(entry[0]) : "";
    if (names.contains(name)) ids[name] = id;
  }
  return ids;
}

/// The `added_tokens` of a tokenizer.json.
class AddedTokenList {
 public:
  /// `known` has the ids of those that are among the model's `count` tokens.
  AddedTokenList(Json& list, Json known, std::size_t count) : list_(list), known_(std::move(known)), next_(count) {
    for (std::size_t place = 0; place < list.size(); ++place) {
      const std::string content = content_of_token(list[place]);
      if (places_.emplace(content, place).second && !known_.contains(content)) ++next_;
    }
  }

  /// A new token takes the next id, whatever its file says.
  void add(Json entry, bool replaces) {
    const std::string content = content_of_token(entry);
    if (const auto [found, is_new] = places_.emplace(content, list_.size()); is_new) {
      entry["id"] = known_.contains(content) ? known_[content] : Json(next_++);
      list_.push_back(std::move(entry));
    } else if (replaces) {
      entry["id"] = member(list_[found->second], "id");
      list_[found->second] = std::move(entry);
    }
  }

 private:
  Json& list_;
  Json known_;
  std::size_t next_;
  std::unordered_map<std::string, std::size_t> places_;
};

}  // namespace

SettingsFiles settings_in(const std::filesystem::path& folder) {
  return [folder](const std::string& name) {
    std::error_code absent;
    return std::filesystem::exists(folder / name, absent) ? read_json(folder / name, 16 << 20) : Json();
  };
}

Json tokenizer_settings(const SettingsFiles& files) {
  Json settings = read_settings(files, "tokenizer_config.json");
  if (!member(settings, "added_tokens_decoder").is_object()) {
    settings.update(read_settings(files, "special_tokens_map.json"));
  }
  return settings;
}

std::string content_of_token(const Json& token) {
  const Json& content = token.is_object() ? member(token, "content") : token;
  return content.is_string() ? content.get<std::string>() : std::string();
}

std::optional<std::string> configured_end_of_text(const SettingsFiles& files) {
  for (const char* const name : {"tokenizer_config.json", "special_tokens_map.json"}) {
    if (std::string text = content_of_token(member(read_settings(files, name), "eos_token")); !text.empty()) {
      return text;
    }
  }
  return {};
}

bool add_configured_tokens(Json& root, const Json& settings, const SettingsFiles& files) {
  const bool has_decoder = member(settings, "added_tokens_decoder").is_object();
  std::multimap<std::int64_t, Json> numbered;
  if (has_decoder) {
    for (const auto& [id, token] : settings["added_tokens_decoder"].get_ref<const Json::object_t&>()) {
      numbered.emplace(std::strtoll(id.c_str(), nullptr, 10), token);
    }
  } else {  // Older versions kept them in a file of their own.
    const Json added = read_settings(files, "added_tokens.json");
    for (const auto& [content, id] : added.get_ref<const Json::object_t&>()) {
      if (id.is_number_integer()) numbered.emplace(id.get<std::int64_t>(), content);
    }
  }
  const std::vector<Json> special = special_tokens_in(settings);
  if (numbered.empty() && special.empty()) return false;

  const Json& vocabulary = member(member(root, "model"), "vocab");
  Json tokens = member(root, "added_tokens");
  if (!vocabulary.is_structured() || !(tokens.is_array() || tokens.is_null()))
    return false;  // Reading it says why not.
  std::unordered_set<std::string> names;
  for (const Json& token : tokens) names.insert(content_of_token(token));
  for (const Json& token : special) names.insert(content_of_token(token));
  for (const auto& [id, token] : numbered) names.insert(content_of_token(token));
  AddedTokenList list(tokens, ids_in_vocabulary(vocabulary, names), vocabulary.size());
  for (const auto& [id, token] : numbered) list.add(entry_of_token(token, false), has_decoder);
  for (const Json& token : special) list.add(entry_of_token(token, true), false);
  if (tokens == member(root, "added_tokens")) return false;
  root["added_tokens"] = std::move(tokens);
  return true;
}

}  // namespace troupe::detail
