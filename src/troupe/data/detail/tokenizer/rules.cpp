#include "troupe/data/detail/tokenizer/rules.hpp"

#include "troupe/data/detail/tokenizer/characters.hpp"
#include "troupe/data/detail/tokenizer/fields.hpp"
#include "troupe/data/detail/tokenizer/normalizer.hpp"
#include "troupe/data/detail/tokenizer/post_processor.hpp"

namespace troupe::detail {
namespace tokenizing {
namespace {

std::string letter_of(int byte) { return letters_of_bytes(std::string(1, static_cast<char>(byte))); }

/// First of all, since the kind of model is the best name for what is not supported.
auto reader_of_model(const Json& model) {
  if (!model.is_object()) throw InputError("has no \"model\", so it is not a tokenizer.json");
  const std::string_view type = type_of_model(model);
  if (type == "BPE") return read_bpe;
  if (type == "Unigram") return read_unigram;
  if (type == "WordPiece") return read_word_piece;
  throw InputError(fmt::format("the model {:.100?} is not supported, only BPE, Unigram and WordPiece", type));
}

void read_stages(const Json& root, TokenizerRules& rules) {
  const auto read_model = reader_of_model(member(root, "model"));
  rules.normalizer = read_normalizer(member(root, "normalizer"));
  rules.pre_tokenizer = read_pre_tokenizer(member(root, "pre_tokenizer"));
  rules.decoder = read_decoder(member(root, "decoder"), rules.pre_tokenizer.is_byte_level);
  rules.model = read_model(root["model"], rules.pre_tokenizer.is_byte_level);
  rules.added = read_added_tokens(member(root, "added_tokens"), rules.model->vocabulary(), rules.normalizer);
  rules.size = std::max(rules.model->vocabulary().end(), rules.added.vocabulary.end());
  rules.truncates_left = member(member(root, "truncation"), "direction") == "Left";
}

void find_end_of_text(std::optional<std::string> name, TokenizerRules& rules) {
  for (const char* const usual : {"<|endoftext|>", "<|end_of_text|>", "<eos>", "</s>", "[EOS]"}) {
    if (!name && rules.id_of(usual)) name = usual;
  }
  if (!name) return;
  rules.end_of_text = rules.id_of(*name);
  rules.end_of_text_name = *name;
  if (!rules.end_of_text) {
    throw InputError(fmt::format("has no token {:.100?}, which its configuration names as the eos_token", *name));
  }
}

bool leaves_bytes_alone(const TokenizerRules& rules) {
  for (int byte = 0; byte < 256; ++byte) {
    if (rules.id_of(letter_of(byte)) != byte) return false;
  }
  return rules.size == 256 && rules.added.vocabulary.count() == 0 && rules.normalizer.empty() &&
         rules.pre_tokenizer.is_byte_level && rules.pre_tokenizer.only_cuts && rules.before_text.empty() &&
         rules.after_text.empty();
}

}  // namespace
}  // namespace tokenizing

std::optional<std::int32_t> TokenizerRules::id_of(std::string_view name) const {
  const std::int32_t id = std::max(model->vocabulary().id_of(name), added.vocabulary.id_of(name));
  return id == tokenizing::no_token ? std::nullopt : std::optional(id);
}

const std::string* TokenizerRules::name_of(std::int32_t id) const {
  const std::string* const name = model->vocabulary().name_of(id);
  return name != nullptr ? name : added.vocabulary.name_of(id);
}

std::string TokenizerRules::bytes_of(std::int32_t id, bool is_first) const {
  const auto found = added.spellings.find(id);
  const bool is_added = found != added.spellings.end();
  if (is_added && pre_tokenizer.is_byte_level) return found->second;  // It is text, and not the letters of bytes.
  const std::string* const name = is_added ? &found->second : name_of(id);
  if (name == nullptr) return "\uFFFD";
  std::string token = *name;
  for (const tokenizing::DecoderStep& step : decoder) step(token, is_first);
  return token;
}

TokenizerRules read_tokenizer(const Json& root, std::string json, std::string_view origin,
                              const std::optional<std::string>& end_of_text, bool post_processes) {
  TokenizerRules rules{.json = std::move(json)};
  try {
    tokenizing::read_stages(root, rules);
    tokenizing::find_end_of_text(end_of_text, rules);
    if (post_processes) tokenizing::read_post_processor(member(root, "post_processor"), rules);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", origin, error.what()));
  }
  rules.plain_bytes = tokenizing::leaves_bytes_alone(rules);
  return rules;
}

const std::string& json_of_byte_tokenizer() {
  static const std::string json = [] {
    std::string vocabulary;
    for (int byte = 0; byte < 256; ++byte) {
      vocabulary += fmt::format("{}{}:{}", byte > 0 ? "," : "", Json(tokenizing::letter_of(byte)).dump(), byte);
    }
    return fmt::format(R"({{"version":"1.0","added_tokens":[],"pre_tokenizer":{0},"decoder":{0},)"
                       R"("model":{{"type":"BPE","vocab":{{{1}}},"merges":[]}}}})",
                       R"({"type":"ByteLevel","add_prefix_space":false,"trim_offsets":true,"use_regex":false})",
                       vocabulary);
  }();
  return json;
}

}  // namespace troupe::detail
