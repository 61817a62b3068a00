// llama.cpp does not run a tokenizer.json. It has one tokenizer like SentencePiece's, which merges by the tokens'
// scores, and one of bytes, whose ways of cutting text into words it knows by name.

#include "troupe/jobs/detail/gguf/vocabulary.hpp"

#include <algorithm>

#include "troupe/data/detail/chat/chat_settings.hpp"
#include "troupe/data/detail/tokenizer/fields.hpp"
#include "troupe/data/detail/tokenizer/rules.hpp"
#include "troupe/data/detail/tokenizer/tokenizer_class.hpp"

namespace troupe::detail::gguf {
namespace {

using tokenizing::flag;
using tokenizing::steps_of;
using tokenizing::text_of;
using tokenizing::type_of;

enum TokenType : std::int32_t { normal = 1, unknown = 2, control = 3, user_defined = 4, unused = 5, one_byte = 6 };

struct NamedSplit {
  std::string_view name;
  std::string_view steps;  ///< As `split_of` spells them.
  bool ignores_merges = false;
};

constexpr std::string_view llama3_words = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
                                          R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr NamedSplit named_splits[] = {
    {"gpt-2", "ByteLevel"},
    {"smollm", "DigitsByteLevel"},
    {"llama-bpe", llama3_words, true},
    {"dbrx", llama3_words},
    {"qwen2", R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
              R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)"},
    {"tekken",
     R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
     R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
     R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)",
     true}};

[[noreturn]] void refuse_tokenizer(std::string_view what) {
  throw InputError(fmt::format("tokenizer.json: {:.400} has no place in GGUF", what));
}

/// The patterns, or else the types, of the steps that cut. It is empty if one does so in an unusual way.
std::string split_of(const Json& root) {
  std::string spelt;
  for (const Json* const step : steps_of(member(root, "pre_tokenizer"), "pretokenizers")) {
    const std::string_view type = type_of(*step);
    if (type == "Split" && member(*step, "behavior") == (flag(*step, "invert") ? "Removed" : "Isolated")) {
      spelt += text_of(member(member(*step, "pattern"), "Regex"));
    } else if (type == "Digits" ? flag(*step, "individual_digits") : type == "ByteLevel") {
      if (flag(*step, "add_prefix_space")) return {};
      if (flag(*step, "use_regex", true)) spelt += type;
    } else {
      return {};
    }
  }
  return spelt;
}

/// Each as its two tokens with a space between them.
std::vector<std::string> merges_of(const Json& root) {
  std::vector<std::string> merges;
  for (const Json& merge : root["model"]["merges"]) {
    if (text_of(merge).starts_with("#version")) continue;
    merges.push_back(merge.is_string() ? merge.get<std::string>()
                                       : fmt::format("{} {}", text_of(merge[0]), text_of(merge[1])));
  }
  return merges;
}

void describe_bytes(const Json& root, const TokenizerRules& rules, Metadata& keys) {
  for (const Json* const step : steps_of(member(root, "normalizer"), "normalizers")) {
    if (type_of(*step) != "NFC") refuse_tokenizer(fmt::format("the normalizer {:?}", type_of(*step)));
  }
  const std::string steps = split_of(root);
  const auto* const split = std::ranges::find_if(named_splits, [&](const NamedSplit& known) {
    return rules.plain_bytes || (known.steps == steps && known.ignores_merges == flag(root["model"], "ignore_merges"));
  });
  if (split == std::end(named_splits)) refuse_tokenizer("the pre-tokenizer " + root["pre_tokenizer"].dump());
  keys["tokenizer.ggml.model"] = std::string("gpt2");
  keys["tokenizer.ggml.pre"] = std::string(split->name);
  keys["tokenizer.ggml.merges"] = merges_of(root);
}

/// llama.cpp puts its space behind each special token too, or nowhere. For a tokenizer that puts one only at the very
/// start, nowhere is right in conversations, since they begin with a special token.
bool prefixes_space(const Json& root, bool has_template) {
  bool prefixes = false;
  for (const auto& [stage, list] : {std::pair("normalizer", "normalizers"), {"pre_tokenizer", "pretokenizers"}}) {
    for (const Json* const step : steps_of(member(root, stage), list)) {
      const std::string_view type = type_of(*step);
      const bool is_at_spaces = member(member(*step, "pattern"), "String") == " ";
      if (type == "Metaspace" && member(*step, "replacement") == "▁") {
        const std::string scheme = tokenizing::Metaspace(*step).prepend_scheme;
        prefixes = scheme == "always" || (scheme == "first" && !has_template);
      } else if (type == "Prepend" && member(*step, "prepend") == "▁") {
        prefixes = true;
      } else if (!is_at_spaces || (type == "Replace" && member(*step, "content") != "▁")) {
        refuse_tokenizer(fmt::format("the {} {}", stage, step->dump()));
      }
    }
  }
  return prefixes;
}

void describe_pieces(const Json& root, const TokenizerRules& rules, std::int64_t rows, Metadata& keys) {
  if (!flag(root["model"], "byte_fallback")) refuse_tokenizer("BPE with neither ByteLevel nor byte_fallback");
  const std::vector<std::string> merges = merges_of(root);
  std::vector<float> scores(rows, -static_cast<float>(merges.size()));
  for (float rank = 0; std::string joined : merges) {
    if (const auto id = rules.id_of(joined.erase(joined.find(' '), 1))) scores[*id] = std::max(scores[*id], -rank);
    ++rank;
  }
  keys["tokenizer.ggml.model"] = std::string("llama");
  keys["tokenizer.ggml.scores"] = std::move(scores);
  keys["tokenizer.ggml.add_space_prefix"] = prefixes_space(root, keys.contains("tokenizer.chat_template"));
}

TokenType type_of_token(const std::string& name, std::int32_t id, const Json& root, const TokenizerRules& rules) {
  const bool is_piece = !rules.pre_tokenizer.is_byte_level;
  if (is_piece && name == text_of(member(root["model"], "unk_token"))) return unknown;
  if (rules.added.special.name_of(id) != nullptr) return control;
  // llama.cpp would print the marks of Gemma's added runs of spaces as they are.
  if (rules.added.vocabulary.name_of(id) != nullptr) return is_piece && name.starts_with("▁") ? normal : user_defined;
  return is_piece && name.size() == 6 && name.starts_with("<0x") && name.ends_with('>') ? one_byte : normal;
}

void list_tokens(const Json& root, const TokenizerRules& rules, std::int64_t rows, Metadata& keys) {
  for (auto id = static_cast<std::int32_t>(rows); id < rules.size; ++id) {
    if (rules.added.vocabulary.name_of(id) != nullptr) continue;  // As Gemma 3's for images, which is left out.
    throw InputError(fmt::format("tokenizer.json: has {} tokens, and the model only {}", rules.size, rows));
  }
  std::vector<std::string> names;
  std::vector<std::int32_t> types;
  for (std::int32_t id = 0; id < rows; ++id) {
    const std::string* const name = rules.name_of(id);
    names.push_back(name != nullptr ? *name : fmt::format("[PAD{}]", id));
    types.push_back(name != nullptr ? type_of_token(*name, id, root, rules) : unused);
  }
  keys["tokenizer.ggml.tokens"] = std::move(names);
  keys["tokenizer.ggml.token_type"] = std::move(types);

  // llama.cpp has special tokens take the space behind them only in a model of this name, and then needs these four.
  const auto takes_space = [](const Json& token) { return flag(token, "special") && flag(token, "rstrip"); };
  if (std::ranges::any_of(member(root, "added_tokens"), takes_space) && rules.id_of("<s>") && rules.id_of("</s>") &&
      rules.id_of("<unk>") && rules.id_of("<|endoftext|>")) {
    keys["general.name"] = std::string("phi3");
  }
}

void name_special_tokens(const ChatSettings& settings, const Json& config, const TokenizerRules& rules,
                         Metadata& keys) {
  const auto named = [&](const std::string& role) {
    const auto found = settings.named_tokens.find(role + "_token");
    return found == settings.named_tokens.end() ? std::nullopt : rules.id_of(found->second);
  };
  const auto set = [&](std::string_view role, std::optional<std::int32_t> id) {
    if (id) keys[fmt::format("tokenizer.ggml.{}_token_id", role)] = static_cast<std::uint32_t>(*id);
  };
  if (rules.before_text.size() > 1 || rules.after_text.size() > 1) {
    refuse_tokenizer("a post-processor that puts several tokens on one side of a text");
  }
  const auto end = !rules.after_text.empty() ? rules.after_text[0] : named("eos") ? named("eos") : rules.end_of_text;
  set("bos", !rules.before_text.empty() ? rules.before_text[0] : named("bos") ? named("bos") : end);
  set("unknown", named("unk"));
  set("padding", named("pad"));
  keys["tokenizer.ggml.add_bos_token"] = !rules.before_text.empty();
  keys["tokenizer.ggml.add_eos_token"] = !rules.after_text.empty();

  // There are three places for stop tokens. Of a longer list the last are kept, as a new end of turn is among those.
  std::vector<std::int32_t> stops = settings.stop_tokens;
  for (const Json& id : settings.stop_tokens.empty() ? member(config, "eos_token_id") : Json()) {
    if (id.is_number_unsigned()) stops.push_back(id.get<std::int32_t>());
  }
  std::erase_if(stops, [&](std::int32_t id) { return id == end || rules.name_of(id) == nullptr; });
  std::ranges::reverse(stops);
  if (end) stops.insert(stops.begin(), *end);
  for (std::size_t i = 0; const char* const role : {"eos", "eot", "eom"}) {
    if (i < stops.size()) set(role, stops[i++]);
  }
}

void add_templates(const ChatTemplates& templates, Metadata& keys) {
  if (!templates.usual.empty()) keys["tokenizer.chat_template"] = templates.usual;
  if (templates.for_tools.empty()) return;
  keys["tokenizer.chat_template.tool_use"] = templates.for_tools;
  keys["tokenizer.chat_templates"] = std::vector<std::string>{"tool_use"};
}

}  // namespace

Metadata tokenizer_keys(const PublishedFiles& files, std::int64_t rows) {
  const auto file = [&](const std::string& name) { return json_among(files, name); };
  Json root = file("tokenizer.json");
  if (root.is_null()) throw InputError("the model has no tokenizer.json, which GGUF needs");
  apply_settings(root, file, "tokenizer_config.json");
  const TokenizerRules rules = read_tokenizer(root, {}, "tokenizer.json", {}, true);
  if (const auto type = tokenizing::type_of_model(root["model"]); type != "BPE") {
    refuse_tokenizer(fmt::format("the model {:?}", type));
  }
  const ChatSettings settings = read_chat_settings(files, {});

  Metadata keys;
  add_templates(settings.templates, keys);
  list_tokens(root, rules, rows, keys);
  name_special_tokens(settings, file("config.json"), rules, keys);
  if (rules.pre_tokenizer.is_byte_level) {
    describe_bytes(root, rules, keys);
  } else {
    describe_pieces(root, rules, rows, keys);
  }
  return keys;
}

}  // namespace troupe::detail::gguf
