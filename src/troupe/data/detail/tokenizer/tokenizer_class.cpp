#include "troupe/data/detail/tokenizer/tokenizer_class.hpp"

#include "troupe/data/detail/tokenizer/fields.hpp"
#include "troupe/data/detail/tokenizer/model.hpp"

namespace troupe::detail {
namespace tokenizing {
namespace {

/// The name and the id of a special token, such as the "cls_token", once all of them have been added.
Json token_with_id(const Json& root, const Json& settings, std::string_view role) {
  const std::string name = content_of_token(member(settings, role));
  for (const Json& token : member(root, "added_tokens")) {
    if (content_of_token(token) == name) return Json::array({name, member(token, "id")});
  }
  throw InputError(fmt::format("\"{}\" names no token", role));
}

Json post_processor_of(std::string_view type, Json first, Json separator) {
  return {{"type", type}, {"cls", std::move(first)}, {"sep", std::move(separator)}};
}

/// Keeps only the vocabulary and the merges of the file's model.
void set_model(Json& root, const Json& options) {
  Json& model = root["model"];
  Json made = options;
  made["vocab"] = std::move(model["vocab"]);
  if (options["type"] == "BPE") made["merges"] = std::move(model["merges"]);
  model = std::move(made);
}

void set_bert_stages(Json& root, const Json& settings) {
  const bool lowers = flag(settings, "do_lower_case", true);
  root["normalizer"] = {{"type", "BertNormalizer"},
                        {"clean_text", true},
                        {"handle_chinese_chars", flag(settings, "tokenize_chinese_chars", true)},
                        {"strip_accents", flag(settings, "strip_accents", lowers)},
                        {"lowercase", lowers}};
  root["pre_tokenizer"] = {{"type", "BertPreTokenizer"}};
  set_model(root, {{"type", "WordPiece"},
                   {"unk_token", content_of_token(member(settings, "unk_token"))},
                   {"continuing_subword_prefix", "##"},
                   {"max_input_chars_per_word", 100U}});
  root["post_processor"] = post_processor_of("BertProcessing", token_with_id(root, settings, "cls_token"),
                                             token_with_id(root, settings, "sep_token"));
  root["decoder"] = {{"type", "WordPiece"}, {"prefix", "##"}, {"cleanup", true}};
}

/// `tokenizers` would take it for BERT's without the last two.
Json roberta_post_processor(Json first, Json separator, bool prefixes_space) {
  Json made = post_processor_of("RobertaProcessing", std::move(first), std::move(separator));
  made.update({{"trim_offsets", true}, {"add_prefix_space", prefixes_space}});
  return made;
}

void set_roberta_stages(Json& root, const Json& settings) {
  const bool prefixes = flag(settings, "add_prefix_space");
  root["normalizer"] = nullptr;
  root["pre_tokenizer"] = {{"type", "ByteLevel"}, {"add_prefix_space", prefixes}, {"trim_offsets", true}};
  set_model(root, {{"type", "BPE"}});
  root["post_processor"] = roberta_post_processor(token_with_id(root, settings, "cls_token"),
                                                  token_with_id(root, settings, "sep_token"), prefixes);
  root["decoder"] = root["pre_tokenizer"];
}

void set_xlm_roberta_stages(Json& root, const Json& settings) {
  const bool prefixes = flag(settings, "add_prefix_space", true);
  const std::vector<const Json*> steps = steps_of(member(root, "normalizer"), "normalizers");
  const auto map = std::ranges::find_if(steps, [](const Json* step) { return type_of(*step) == "Precompiled"; });
  root["normalizer"] = map == steps.end() ? Json() : **map;
  const Json marks{{"type", "Metaspace"}, {"replacement", "▁"}, {"prepend_scheme", prefixes ? "always" : "never"}};
  root["pre_tokenizer"] = {{"type", "Sequence"}, {"pretokenizers", {{{"type", "WhitespaceSplit"}}, marks}}};
  set_model(root, {{"type", "Unigram"}, {"unk_id", 3U}});
  root["post_processor"] = roberta_post_processor(token_with_id(root, settings, "bos_token"),
                                                  token_with_id(root, settings, "eos_token"), prefixes);
  root["decoder"] = marks;
}

struct TokenizerClass {
  std::string_view name;
  std::string_view family;  ///< The "model_type" that has it by default.
  std::string_view model;
  std::string_view special_tokens;  ///< The defaults, in JSON.
  void (*set_stages)(Json& root, const Json& settings);
};

constexpr std::string_view tokens_of_bert =
    R"({"unk_token":"[UNK]","sep_token":"[SEP]","pad_token":"[PAD]","cls_token":"[CLS]","mask_token":"[MASK]"})";
constexpr std::string_view tokens_of_roberta =
    R"({"bos_token":"<s>","eos_token":"</s>","unk_token":"<unk>","sep_token":"</s>","pad_token":"<pad>",)"
    R"("cls_token":"<s>","mask_token":"<mask>"})";

constexpr TokenizerClass tokenizer_classes[] = {
    {"BertTokenizer", "bert", "WordPiece", tokens_of_bert, set_bert_stages},
    {"DistilBertTokenizer", "distilbert", "WordPiece", tokens_of_bert, set_bert_stages},
    {"RobertaTokenizer", "roberta", "BPE", tokens_of_roberta, set_roberta_stages},
    {"XLMRobertaTokenizer", "xlm-roberta", "Unigram", tokens_of_roberta, set_xlm_roberta_stages}};

/// A tokenizer may lie beside a config.json that is no model's. If it is one, the reader of the model tells its faults.
Json config_of_model(const SettingsFiles& files) try { return files("config.json"); } catch (const InputError&) {
  return {};
}

/// The one that AutoTokenizer chooses; null for any other.
const TokenizerClass* find_class(const Json& settings, const SettingsFiles& files) {
  const Json config = config_of_model(files);
  std::string_view name = text_of(member(settings, "tokenizer_class"));
  if (name.empty()) name = text_of(member(config, "tokenizer_class"));
  if (name.ends_with("Fast")) name.remove_suffix(4);
  const auto* const found = std::ranges::find_if(tokenizer_classes, [&](const TokenizerClass& known) {
    return name.empty() ? known.family == text_of(member(config, "model_type")) : known.name == name;
  });
  return found == std::end(tokenizer_classes) ? nullptr : found;
}

/// A tokenizer.json can name the side only together with a length. Each caller gives its own, so any will do.
bool set_truncation_side(Json& root, const Json& settings) {
  const std::string_view side = text_of(member(settings, "truncation_side"));
  if (side.empty()) return false;
  if (side != "left" && side != "right") {
    throw InputError(fmt::format(R"("truncation_side" is {:.20?}, expected "left" or "right")", side));
  }
  if ((side == "left") == (member(member(root, "truncation"), "direction") == "Left")) return false;
  root["truncation"] = {{"direction", side == "left" ? "Left" : "Right"},
                        {"max_length", 512},
                        {"strategy", "LongestFirst"},
                        {"stride", 0}};
  return true;
}

void follow_class(const TokenizerClass& chosen, Json& root, const Json& given, const SettingsFiles& files) {
  Json settings = Json::parse(chosen.special_tokens);
  settings.update(given);
  if (flag(settings, "split_special_tokens")) unsupported("split_special_tokens");
  if (member(settings, "added_tokens_decoder").is_object()) root["added_tokens"] = Json::array();
  add_configured_tokens(root, settings, files);
  chosen.set_stages(root, settings);
}

}  // namespace
}  // namespace tokenizing

bool apply_settings(Json& root, const SettingsFiles& files, std::string_view origin) {
  const Json& model = member(root, "model");
  if (!member(model, "vocab").is_structured()) return false;  // Reading it says why not.
  const std::string_view type = tokenizing::type_of_model(model);
  const Json settings = tokenizer_settings(files);
  const auto* const chosen = tokenizing::find_class(settings, files);
  const bool follows_class = chosen != nullptr && chosen->model == type;
  if (!follows_class && type == "BPE") return add_configured_tokens(root, settings, files);
  try {
    const bool has_new_side = tokenizing::set_truncation_side(root, settings);
    if (!follows_class) return add_configured_tokens(root, settings, files) || has_new_side;
    tokenizing::follow_class(*chosen, root, settings, files);
    return true;
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", origin, error.what()));
  }
}

std::string_view model_of_class(const SettingsFiles& files) {
  const auto* const chosen = tokenizing::find_class(tokenizer_settings(files), files);
  return chosen == nullptr ? "" : chosen->model;
}

}  // namespace troupe::detail
