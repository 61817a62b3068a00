#include "troupe/data/detail/tokenizer/pattern.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <cctype>
#include <memory>

#include "troupe/data/detail/tokenizer/fields.hpp"

namespace troupe::detail::tokenizing {
namespace {

PCRE2_SPTR units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

std::string pcre2_message(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

/// The start of `rest`, if the two libraries disagree on it.
std::string_view disputed_syntax(std::string_view rest, bool in_class) {
  if (rest.size() < 2) return {};
  if (rest[0] == '\\') {
    const bool is_shared = std::string_view("pPsSdDrntf").find(rest[1]) != std::string_view::npos ||
                           std::isalnum(static_cast<unsigned char>(rest[1])) == 0;
    return rest.substr(0, is_shared ? 0 : 2);
  }
  if (in_class) return rest.substr(0, rest[0] == '[' ? 1 : rest.starts_with("&&") ? 2 : 0);
  if (rest[0] == '{') {  // Only PCRE2 takes a plus after a count for possessive.
    const std::size_t close = rest.find_first_not_of("0123456789,", 1);
    return rest.substr(0, close != std::string_view::npos && rest.substr(close, 2) == "}+" ? close + 2 : 0);
  }
  for (const std::string_view group : {"(?:", "(?i:", "(?=", "(?!", "(?<=", "(?<!", "(?>"}) {
    if (rest.starts_with(group)) return {};
  }
  return rest.substr(0, rest.starts_with("(?") || rest.starts_with("(*") ? 3 : 0);
}

std::string in_pcre2_syntax(std::string_view regex) {
  std::string written;
  bool in_class = false;
  for (std::string_view rest = regex; !rest.empty();) {
    if (const std::string_view disputed = disputed_syntax(rest, in_class); !disputed.empty()) {
      unsupported(fmt::format("{:?} in the pattern {:.100?}", disputed, regex));
    }
    const std::string_view next = rest.substr(0, rest[0] == '\\' ? 2 : 1);
    in_class = next == "[" || (in_class && next != "]");
    // PCRE2's own \s would take U+180E for a space, which it has not been since Unicode 6.3.
    written += next == "\\s" ? "\\p{White_Space}" : next == "\\S" ? "\\P{White_Space}" : next;
    rest.remove_prefix(next.size());
  }
  return written;
}

data::ByteRange first_match(const pcre2_code& code, std::string_view text, std::size_t from) {
  thread_local const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  // PCRE2's own check would read all the rest of the text for each match.
  const int result = pcre2_match(&code, units(text), text.size(), from, PCRE2_NO_UTF_CHECK, match.get(), nullptr);
  if (result == PCRE2_ERROR_NOMATCH) return {text.size(), text.size()};
  if (result < 0) {
    throw InputError(fmt::format("the tokenizer's pattern fails on the text {:.40?}: {}", text.substr(from, 160),
                                 pcre2_message(result)));
  }
  const PCRE2_SIZE* const ends = pcre2_get_ovector_pointer(match.get());
  return {ends[0], ends[1]};
}

}  // namespace

Pattern literal_pattern(std::string literal) {
  return [literal = std::move(literal)](std::string_view text, std::size_t from) {
    const std::size_t at = std::min(text.find(literal, from), text.size());
    return data::ByteRange{at, std::min(at + literal.size(), text.size())};
  };
}

Pattern regex_pattern(std::string_view regex) {
  const std::string written = in_pcre2_syntax(regex);
  int error = 0;
  PCRE2_SIZE where = 0;
  const std::shared_ptr<pcre2_code> code(
      pcre2_compile(units(written), written.size(), PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE, &error, &where, nullptr),
      pcre2_code_free);
  if (!code) throw InputError(fmt::format("the pattern {:.100?} is broken: {}", regex, pcre2_message(error)));
  std::uint32_t matches_nothing = 0;
  pcre2_pattern_info(code.get(), PCRE2_INFO_MATCHEMPTY, &matches_nothing);
  if (matches_nothing != 0) unsupported(fmt::format("the pattern {:.100?}, which matches an empty text,", regex));
  pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE);  // Where that fails, the pattern is interpreted.
  return [code](std::string_view text, std::size_t from) { return first_match(*code, text, from); };
}

Pattern read_pattern(const Json& step) {
  const Json& pattern = member(step, "pattern");
  if (const auto literal = text_of(member(pattern, "String")); !literal.empty()) {
    return literal_pattern(std::string(literal));
  }
  if (const auto regex = text_of(member(pattern, "Regex")); !regex.empty()) return regex_pattern(regex);
  throw InputError(fmt::format("its {:?} has no pattern", type_of(step)));
}

}  // namespace troupe::detail::tokenizing
