#include "troupe/data/detail/tokenizer/decoder.hpp"

#include <charconv>

#include "troupe/data/detail/tokenizer/characters.hpp"
#include "troupe/data/detail/tokenizer/fields.hpp"
#include "troupe/data/detail/tokenizer/pre_tokenizer.hpp"

namespace troupe::detail::tokenizing {
namespace {

void decode_letters(std::string& token, bool /*is_first*/) { token = bytes_of_letters(token).value_or(token); }

void decode_fallback(std::string& token, bool /*is_first*/) {
  if (token.size() != 6 || !token.starts_with("<0x") || !token.ends_with('>')) return;
  unsigned char byte = 0;
  if (std::from_chars(&token[3], &token[5], byte, 16).ptr == &token[5]) token.assign(1, static_cast<char>(byte));
}

void put_space_between(std::string& token, bool is_first) { token.insert(0, is_first ? "" : " "); }

DecoderStep decode_by(Step for_first, Step for_others) {
  return [steps = std::array{std::move(for_others), std::move(for_first)}](std::string& token, bool is_first) {
    steps[is_first ? 1 : 0]({token}, [&](const Piece& made) { token = made.text; });
  };
}

DecoderStep decode_replace(const Json& step) {
  const Step replace = replacing(read_pattern(step), inserted_text(step, "content"));
  return decode_by(replace, replace);
}

DecoderStep decode_metaspace(const Metaspace& options) {
  const Pattern mark = literal_pattern(options.replacement);
  return decode_by(replacing(mark, options.prepend_scheme == "never" ? " " : ""), replacing(mark, " "));
}

/// Takes away the spaces that English does not have before some signs and endings.
void tidy_spaces(std::string& token, bool /*is_first*/) {
  using Change = std::pair<std::string_view, std::string_view>;
  static constexpr Change changes[] = {{" .", "."},   {" ?", "?"},     {" !", "!"},    {" ,", ","},
                                       {" ' ", "'"},  {" n't", "n't"}, {" 'm", "'m"},  {" do not", " don't"},
                                       {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"}};
  for (const auto& [loose, tidy] : changes) {
    for (auto at = token.find(loose); at != std::string::npos; at = token.find(loose, at + tidy.size())) {
      token.replace(at, loose.size(), tidy);
    }
  }
}

DecoderStep decode_word_piece(const Json& step) {
  return [prefix = inserted_text(step, "prefix")](std::string& token, bool is_first) {
    if (is_first) return;
    token = token.starts_with(prefix) ? token.substr(prefix.size()) : " " + token;
  };
}

DecoderStep decode_strip(const Json& step) {
  if (member(step, "start") != 1 || member(step, "stop") != 0) {
    unsupported("the decoder Strip, of anything but one character at the start,");
  }
  return [content = inserted_text(step, "content")](std::string& token, bool is_first) {
    if (is_first && token.starts_with(content)) token.erase(0, content.size());
  };
}

}  // namespace

std::vector<DecoderStep> read_decoder(const Json& stage, bool is_byte_level) {
  if (stage.is_null()) return {is_byte_level ? decode_letters : put_space_between};
  std::vector<DecoderStep> steps;
  std::string_view previous;
  for (const Json* const step : steps_of(stage, "decoders")) {
    const std::string_view type = type_of(*step);
    // In `tokenizers`, most steps join tokens, and a later one would see more than a token at a time.
    const auto expect_after = [&](std::initializer_list<std::string_view> allowed) {
      if (std::ranges::count(allowed, previous) > 0) return;
      unsupported(fmt::format("the decoder {:?} {}", type,
                              previous.empty() ? "as the first step" : "after " + std::string(previous)));
    };
    if (type == "Replace" || type == "Metaspace") {
      expect_after({""});
      steps.push_back(type == "Replace" ? decode_replace(*step) : decode_metaspace(Metaspace(*step)));
    } else if (type == "ByteLevel" || type == "ByteFallback") {
      expect_after({"", "Replace", "Metaspace"});
      steps.emplace_back(type == "ByteLevel" ? decode_letters : decode_fallback);
    } else if (type == "WordPiece") {
      expect_after({""});
      steps.push_back(decode_word_piece(*step));
      if (flag(*step, "cleanup", true)) steps.emplace_back(tidy_spaces);
    } else if (type == "Strip") {
      expect_after({"Fuse", "ByteLevel"});
      steps.push_back(decode_strip(*step));
    } else if (type != "Fuse") {
      unsupported(fmt::format("the decoder {:?}", type));
    }
    previous = type;
  }
  return steps;
}

}  // namespace troupe::detail::tokenizing
