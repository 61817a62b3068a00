#include "troupe/data/detail/chat/chat_settings.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "troupe/core/error.hpp"

namespace troupe::detail {
namespace {

std::string path_of_settings(std::string_view origin, const std::string& name) {
  return (std::filesystem::path(origin) / name).string();
}

/// An empty object if there is no such file.
Json settings_among(const ChatFormat::Files& files, const std::string& name, std::string_view origin = {}) {
  if (!files.contains(name)) return Json::object();
  Json settings = parse_json(files.at(name), path_of_settings(origin, name));
  if (!settings.is_object()) throw InputError(path_of_settings(origin, name) + ": holds no JSON object");
  return settings;
}

void store_settings(const Json& settings, const std::string& name, ChatFormat::Files& files) {
  files[name] = settings.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

/// The value of "chat_template" is one template, or a list of named ones.
ChatTemplates templates_from(const Json& value, std::string_view origin) {
  if (value.is_string()) return {value.get<std::string>()};
  const auto named = [&](std::string_view name) {
    for (const Json& entry : value) {
      const Json& text = member(entry, "template");
      if (member(entry, "name") == Json(name) && text.is_string()) return text.get<std::string>();
    }
    return std::string();
  };
  ChatTemplates templates{named("default"), named("tool_use")};
  if (templates.usual.empty() && !value.empty()) {
    throw InputError(fmt::format(R"({}: is neither a template nor a list with one named "default")", origin));
  }
  return templates;
}

void read_templates_into(ChatSettings& settings, const ChatFormat::Files& files, std::string_view origin) {
  if (const auto own = files.find("chat_template.jinja"); own != files.end()) {
    settings.templates = {own->second};
    settings.origin = path_of_settings(origin, own->first);
  }
  for (const std::string name : {"tokenizer_config.json", "chat_template.json"}) {
    if (!settings.templates.usual.empty()) break;
    settings.origin = path_of_settings(origin, name) + ": chat_template";
    settings.templates = templates_from(member(settings_among(files, name, origin), "chat_template"), settings.origin);
  }
  settings.is_models_own = !settings.templates.usual.empty();
}

/// A token is a string, or an object with its content and flags.
void add_named_tokens(const Json& settings, std::map<std::string, std::string>& tokens) {
  if (!settings.is_object()) return;
  for (const auto& [name, token] : settings.get_ref<const Json::object_t&>()) {
    const Json& content = token.is_object() ? member(token, "content") : token;
    if (name.ends_with("_token") && content.is_string()) tokens[name] = content.get<std::string>();
  }
}

/// "eos_token_id" is one id, or a list.
std::vector<std::int32_t> stop_tokens_in(const Json& settings) {
  std::vector<std::int32_t> tokens;
  for (const Json& id : member(settings, "eos_token_id")) {
    if (id.is_number_integer()) tokens.push_back(id.get<std::int32_t>());
  }
  return tokens;
}

}  // namespace

ChatSettings read_chat_settings(const ChatFormat::Files& files, std::string_view origin) {
  ChatSettings settings;
  read_templates_into(settings, files, origin);
  const Json config = settings_among(files, "tokenizer_config.json", origin);
  const Json older = settings_among(files, "special_tokens_map.json", origin);
  // The older file has the last word only in folders from before "added_tokens_decoder".
  const bool is_recent = config.contains("added_tokens_decoder");
  add_named_tokens(is_recent ? older : config, settings.named_tokens);
  add_named_tokens(is_recent ? config : older, settings.named_tokens);
  add_named_tokens(member(config, "extra_special_tokens"), settings.named_tokens);
  settings.stop_tokens = stop_tokens_in(settings_among(files, "generation_config.json", origin));
  return settings;
}

void write_chat_templates(const ChatTemplates& templates, ChatFormat::Files& files) {
  if (read_chat_settings(files, {}).templates == templates) return;
  files.erase("chat_template.json");
  files.erase("chat_template.jinja");
  // Recent versions of transformers prefer the file of its own, and older ones know only the key.
  Json config = settings_among(files, "tokenizer_config.json");
  if (templates.for_tools.empty()) {
    config["chat_template"] = files["chat_template.jinja"] = templates.usual;
  } else {
    config["chat_template"] = {{{"name", "default"}, {"template", templates.usual}},
                               {{"name", "tool_use"}, {"template", templates.for_tools}}};
  }
  store_settings(config, "tokenizer_config.json", files);
}

void write_end_of_text(const std::string& token, ChatFormat::Files& files) {
  if (read_chat_settings(files, {}).named_tokens.contains("eos_token")) return;
  Json config = settings_among(files, "tokenizer_config.json");
  config["eos_token"] = token;
  store_settings(config, "tokenizer_config.json", files);
}

void write_stop_token(std::int32_t token, ChatFormat::Files& files) {
  Json generation = settings_among(files, "generation_config.json");
  if (!files.contains("generation_config.json")) {  // Then transformers takes these from config.json.
    const Json config = settings_among(files, "config.json");
    for (const char* const name : {"bos_token_id", "eos_token_id", "pad_token_id"}) {
      if (!member(config, name).is_null()) generation[name] = config[name];
    }
  }
  std::vector<std::int32_t> tokens = stop_tokens_in(generation);
  if (std::ranges::find(tokens, token) != tokens.end()) return;
  tokens.push_back(token);
  generation["eos_token_id"] = tokens.size() == 1 ? Json(token) : Json(tokens);
  store_settings(generation, "generation_config.json", files);
}

}  // namespace troupe::detail
