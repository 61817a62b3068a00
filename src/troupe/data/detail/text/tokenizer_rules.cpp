#include "troupe/data/detail/text/tokenizer_rules.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "troupe/core/detail/json.hpp"
#include "troupe/core/error.hpp"

namespace troupe::detail {
namespace {

using Vocabulary = std::unordered_map<std::string, std::int32_t>;

constexpr std::uint64_t most_tokens = 1 << 24;

/// A vocabulary spells each byte with a visible character: its own in Latin-1, or else the next from U+0100 on.
struct Alphabet {
  Alphabet() {
    unsigned spare = 256;
    for (unsigned byte = 0; byte < 256; ++byte) {
      const unsigned code = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD) ? byte : spare++;
      letters[byte] = code < 0x80
                          ? std::string{static_cast<char>(code)}
                          : std::string{static_cast<char>(0xC0 | (code >> 6)), static_cast<char>(0x80 | (code & 63))};
      bytes[letters[byte]] = static_cast<char>(byte);
    }
  }

  /// Nothing if the token has other characters.
  std::optional<std::string> bytes_of(std::string_view token) const {
    std::string text;
    while (!token.empty()) {
      const auto found = bytes.find(token.substr(0, static_cast<unsigned char>(token[0]) < 0x80 ? 1 : 2));
      if (found == bytes.end()) return {};
      text += found->second;
      token.remove_prefix(found->first.size());
    }
    return text;
  }

  std::array<std::string, 256> letters;
  std::unordered_map<std::string_view, char> bytes;
};

const Alphabet& alphabet() {
  static const Alphabet one;
  return one;
}

[[noreturn]] void unsupported(std::string_view what) {
  throw InputError(fmt::format("{:.200} is not supported, only byte-level BPE like that of GPT-2 or SmolLM2", what));
}

std::string text_of(const Json& value) { return value.is_string() ? value.get<std::string>() : std::string(); }

std::string type_of(const Json& part) { return text_of(member(part, "type")); }

bool flag(const Json& part, std::string_view name, bool fallback = false) {
  const Json& value = member(part, name);
  if (value.is_null()) return fallback;
  if (!value.is_boolean()) throw InputError(fmt::format("\"{}\" is neither true nor false", name));
  return value.get<bool>();
}

void check_kind(const Json& root) {
  const Json& model = member(root, "model");
  if (!model.is_object()) throw InputError("has no \"model\", so it is not a tokenizer.json");
  std::string type = type_of(model);
  if (type.empty()) type = model.contains("merges") ? "BPE" : model.contains("unk_id") ? "Unigram" : "WordPiece";
  if (type != "BPE") unsupported(fmt::format("the model {:?}", type));
  if (flag(model, "byte_fallback")) unsupported("SentencePiece's BPE (byte_fallback)");
  for (const char* const option : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    const Json& value = member(model, option);
    const bool is_set = value.is_string() ? !text_of(value).empty() : !value.is_null() && value != 0;
    if (is_set) unsupported(fmt::format("BPE with {}", option));
  }
  if (const Json& part = member(root, "normalizer"); !part.is_null() && member(part, "normalizers") != Json::array()) {
    unsupported(fmt::format("the normalizer {:?}", type_of(part)));
  }
  if (const Json& part = member(root, "decoder"); !part.is_null() && type_of(part) != "ByteLevel") {
    unsupported(fmt::format("the decoder {:?}", type_of(part)));
  }
}

void read_pre_tokenizer(const Json& part, TokenizerRules& rules) {
  const Json steps = type_of(part) == "Sequence" ? member(part, "pretokenizers") : Json::array({part});
  if (part.is_null() || !steps.is_array() || steps.empty()) unsupported("BPE without the pre-tokenizer ByteLevel");
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const Json& step = steps[i];
    if (i == 0 && steps.size() > 1 && type_of(step) == "Digits") {
      using enum TokenizerRules::Digits;
      rules.digits = flag(step, "individual_digits") ? apart_one_by_one : apart_in_runs;
    } else if (i + 1 == steps.size() && type_of(step) == "ByteLevel") {
      rules.prefix_space = flag(step, "add_prefix_space");
      rules.splits_words = flag(step, "use_regex", true);
    } else {
      unsupported(fmt::format("the pre-tokenizer {:?}, as step {} of {},", type_of(step), i + 1, steps.size()));
    }
  }
}

std::int32_t read_id(const Json& id, std::string_view token) {
  if (!id.is_number_unsigned() || id.get<std::uint64_t>() >= most_tokens) {
    throw InputError(fmt::format("the id of {:.100?} is not a whole number below {}", token, most_tokens));
  }
  return id.get<std::int32_t>();
}

std::int32_t id_in(const Vocabulary& vocabulary, const std::string& token) {
  const auto found = vocabulary.find(token);
  return found == vocabulary.end() ? no_token : found->second;
}

Vocabulary read_vocabulary(const Json& model, TokenizerRules& rules) {
  const Json& listed = member(model, "vocab");
  if (!listed.is_object() || listed.empty()) throw InputError("its model has no \"vocab\"");
  const bool ignores_merges = flag(model, "ignore_merges");
  Vocabulary vocabulary;
  for (const auto& [token, number] : listed.get_ref<const Json::object_t&>()) {
    const std::int32_t id = vocabulary[token] = read_id(number, token);
    const auto bytes = alphabet().bytes_of(token);
    if (!rules.spellings.try_emplace(id, bytes.value_or(token)).second) {
      throw InputError(fmt::format("{:.100?} has the id {} of another token", token, id));
    }
    if (bytes && ignores_merges) rules.whole_words[*bytes] = id;
  }
  for (std::size_t byte = 0; byte < 256; ++byte) rules.byte_tokens[byte] = id_in(vocabulary, alphabet().letters[byte]);
  if (const Json& unknown = member(model, "unk_token"); unknown.is_string()) {
    rules.unknown = id_in(vocabulary, text_of(unknown));
    rules.fuses_unknown = flag(model, "fuse_unk");
    if (rules.unknown == no_token && std::ranges::count(rules.byte_tokens, no_token) > 0) {
      throw InputError(fmt::format("its unk_token {:.100?} is not in its vocabulary", text_of(unknown)));
    }
  }
  return vocabulary;
}

/// Older files spell a pair as one string with a space.
std::pair<std::string, std::string> read_pair(const Json& merge) {
  if (merge.is_array() && merge.size() == 2) return {text_of(merge[0]), text_of(merge[1])};
  const std::string both = text_of(merge);
  if (std::ranges::count(both, ' ') != 1) return {};
  return {both.substr(0, both.find(' ')), both.substr(both.find(' ') + 1)};
}

void read_merges(const Json& merges, const Vocabulary& vocabulary, TokenizerRules& rules) {
  if (!merges.is_array()) throw InputError("its model has no \"merges\"");
  for (std::int32_t rank = 0; const Json& merge : merges) {
    if (text_of(merge).starts_with("#version")) continue;
    const auto [left, right] = read_pair(merge);
    const std::array ids{id_in(vocabulary, left), id_in(vocabulary, right), id_in(vocabulary, left + right)};
    if (left.empty() || right.empty() || std::ranges::count(ids, no_token) > 0) {
      throw InputError(fmt::format("the merge {:.100} does not join two tokens into a third", merge.dump()));
    }
    rules.merges[pair_key(ids[0], ids[1])] = {rank++, ids[2]};
  }
}

void read_added_tokens(const Json& tokens, Vocabulary& vocabulary, TokenizerRules& rules) {
  if (!tokens.is_null() && !tokens.is_array()) throw InputError("its \"added_tokens\" are not a list");
  for (const Json& token : tokens) {
    const std::string content = text_of(member(token, "content"));
    if (content.empty() || content.size() > AddedTokens::longest) {
      throw InputError(
          fmt::format("an added token has {} bytes, expected 1 to {}", content.size(), AddedTokens::longest));
    }
    if (flag(token, "single_word")) unsupported(fmt::format("the added token {:.100?} with single_word", content));
    // Hugging Face's library numbers these itself, whatever the file says.
    const std::int32_t id = read_id(member(token, "id"), content);
    const auto [entry, is_new] = vocabulary.try_emplace(content, static_cast<std::int32_t>(vocabulary.size()));
    if (id != entry->second || (is_new && rules.spellings.contains(id))) {
      throw InputError(
          fmt::format("the added token {:.100?} has the id {}, which is taken or out of order", content, id));
    }
    rules.spellings[id] = content;
    rules.added[flag(token, "normalized") ? 1 : 0].add(
        content, {id, content.size(), flag(token, "lstrip"), flag(token, "rstrip"), flag(token, "special")});
    if (flag(token, "special")) rules.special.emplace_back(content, id);
  }
}

std::int32_t read_special_id(const Json& id, const TokenizerRules& rules) {
  if (!id.is_number_unsigned() || id >= most_tokens || !rules.spellings.contains(id.get<std::int32_t>())) {
    throw InputError(fmt::format("its post-processor adds the id {:.20}, which no token has", id.dump()));
  }
  return id.get<std::int32_t>();
}

void read_template(const Json& part, TokenizerRules& rules) {
  std::vector<std::int32_t> before;
  int texts = 0;
  for (const Json& piece : member(part, "single")) {
    if (piece.contains("Sequence")) ++texts;
    const std::string name = text_of(member(member(piece, "SpecialToken"), "id"));
    for (const Json& id : member(member(member(part, "special_tokens"), name), "ids")) {
      (texts == 0 ? before : rules.after_text).push_back(read_special_id(id, rules));
    }
  }
  if (texts != 1) throw InputError("the template of its post-processor does not hold the text once");
  rules.before_text.insert(rules.before_text.begin(), before.begin(), before.end());
}

void read_post_processor(const Json& part, TokenizerRules& rules) {
  const std::string type = type_of(part);
  if (type == "Sequence") {
    for (const Json& step : member(part, "processors")) read_post_processor(step, rules);
  } else if (type == "TemplateProcessing") {
    read_template(part, rules);
  } else if (type == "RobertaProcessing" || type == "BertProcessing") {
    const auto id_of = [&](const Json& pair) { return read_special_id(pair.empty() ? pair : pair.back(), rules); };
    rules.before_text.insert(rules.before_text.begin(), id_of(member(part, "cls")));
    rules.after_text.push_back(id_of(member(part, "sep")));
  } else if (!part.is_null() && type != "ByteLevel") {
    unsupported(fmt::format("the post-processor {:?}", type));
  }
}

void find_end_of_text(const Vocabulary& vocabulary, std::optional<std::string> name, TokenizerRules& rules) {
  for (const char* const usual : {"<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "[EOS]"}) {
    if (!name && vocabulary.contains(usual)) name = usual;
  }
  if (!name) return;
  if (!vocabulary.contains(*name)) {
    throw InputError(fmt::format("has no token {:.100?}, which its configuration names as the eos_token", *name));
  }
  rules.end_of_text = vocabulary.at(*name);
  rules.end_of_text_name = *name;
}

}  // namespace

void AddedTokens::add(std::string_view content, const AddedToken& token) {
  initials_.set(static_cast<unsigned char>(content[0]));
  std::uint32_t node = 0;
  for (const unsigned char byte : content)
    node = edges_.try_emplace(pair_key(node, byte), edges_.size() + 1).first->second;
  ends_[node] = token;
}

const AddedToken* AddedTokens::match(std::string_view text) const {
  if (text.empty() || !initials_[static_cast<unsigned char>(text[0])]) return nullptr;
  const AddedToken* token = nullptr;
  std::uint32_t node = 0;
  for (const unsigned char byte : text) {
    const auto edge = edges_.find(pair_key(node, byte));
    if (edge == edges_.end()) break;
    node = edge->second;
    if (const auto end = ends_.find(node); end != ends_.end()) token = &end->second;
  }
  return token;
}

TokenizerRules read_tokenizer(std::string json, std::string_view origin, const std::optional<std::string>& end_of_text,
                              bool post_processes) {
  const Json root = parse_json(json, origin);
  TokenizerRules rules{.json = std::move(json)};
  try {
    check_kind(root);
    read_pre_tokenizer(member(root, "pre_tokenizer"), rules);
    Vocabulary vocabulary = read_vocabulary(root["model"], rules);
    read_merges(member(root["model"], "merges"), vocabulary, rules);
    read_added_tokens(member(root, "added_tokens"), vocabulary, rules);
    find_end_of_text(vocabulary, end_of_text, rules);
    if (post_processes) read_post_processor(member(root, "post_processor"), rules);
    rules.ids = std::move(vocabulary);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", origin, error.what()));
  }
  for (const auto& [id, spelling] : rules.spellings) rules.size = std::max<std::int64_t>(rules.size, id + 1);
  rules.plain_bytes = rules.size == 256 && !rules.prefix_space && member(root, "added_tokens").empty() &&
                      rules.before_text.empty() && rules.after_text.empty();
  for (int byte = 0; byte < 256; ++byte) rules.plain_bytes &= rules.byte_tokens[byte] == byte;
  return rules;
}

const std::string& json_of_byte_tokenizer() {
  static const std::string json = [] {
    std::string vocabulary;
    for (int byte = 0; byte < 256; ++byte) {
      vocabulary += fmt::format("{}{}:{}", byte > 0 ? "," : "", Json(alphabet().letters[byte]).dump(), byte);
    }
    return fmt::format(R"({{"version":"1.0","added_tokens":[],"pre_tokenizer":{0},"decoder":{0},)"
                       R"("model":{{"type":"BPE","vocab":{{{1}}},"merges":[]}}}})",
                       R"({"type":"ByteLevel","add_prefix_space":false,"trim_offsets":true,"use_regex":false})",
                       vocabulary);
  }();
  return json;
}

}  // namespace troupe::detail
