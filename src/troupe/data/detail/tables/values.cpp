#include "troupe/data/detail/tables/values.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <memory>

#include "troupe/data/detail/tables/scanning.hpp"

namespace troupe::detail::csv {
namespace {

/// Piece by piece, since the time to order a run of accents grows with its square.
std::string normalised(std::string_view text, unsigned options) {
  if (std::ranges::all_of(text, is_ascii)) return std::string(text);
  std::string result;
  while (!text.empty()) {
    std::size_t length = std::min(text.substr(0, 1024).find(' ', 256), std::min<std::size_t>(text.size(), 1024));
    while (length < text.size() && (text[length] & 0xC0) == 0x80) ++length;
    utf8proc_uint8_t* mapped = nullptr;
    const auto size =
        utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text.substr(0, length)),
                     &mapped, static_cast<utf8proc_option_t>(options | UTF8PROC_STABLE | UTF8PROC_COMPOSE));
    const std::unique_ptr<utf8proc_uint8_t, decltype(&std::free)> owner(mapped, std::free);
    result += size < 0 ? text.substr(0, length) : std::string_view(reinterpret_cast<const char*>(mapped), size);
    text.remove_prefix(length);
  }
  return result;
}

/// Appends the digits before the decimal mark. False if they are set apart in other groups than thousands or lakhs.
bool take_whole_part(std::string_view& text, char decimal, std::string& plain) {
  const std::string_view first = take_while(text, is_digit);
  plain += first;
  if (text.empty() || text[0] == decimal) return true;
  while (skip(text, {decimal == '.' ? "," : ".", " ", "'", "’", "\u00A0", "\u2009", "\u202F"})) {
    const std::string_view group = take_while(text, is_digit);
    const bool is_indian = group.size() == 2 && first.size() <= 2 && decimal == '.' && text.starts_with(',');
    if (first.empty() || first.size() > 3 || first[0] == '0' || (group.size() != 3 && !is_indian)) return false;
    plain += group;
  }
  return true;
}

/// A letter for each word: 9 for one or two digits, Y for four, N for more, M for a month, T for what else may stand in
/// a time or number, and a for any other.
std::string outline(std::string_view text) {
  static constexpr std::array<std::string_view, 12> months = {"january",   "february", "march",    "april",
                                                              "may",       "june",     "july",     "august",
                                                              "september", "october",  "november", "december"};
  const std::string lower = folded(text);
  std::string letters;
  for (std::string_view rest = lower; !rest.empty();) {
    if (const std::string_view digits = take_while(rest, is_digit); !digits.empty()) {
      letters += digits.size() <= 2 ? '9' : digits.size() == 4 ? 'Y' : 'N';
    } else if (const std::string_view word = take_while(rest, is_letter); !word.empty()) {
      const bool month =
          word.size() >= 3 && std::ranges::any_of(months, [&](auto name) { return name.starts_with(word); });
      letters += month ? 'M' : word == "am" || word == "pm" || word == "e" || word == "t" || word == "z" ? 'T' : 'a';
    } else if (!skip(rest, {"€", "£", "¥"})) {
      if (!is_ascii(rest[0]) || rest[0] == '_') letters += 'a';
      rest.remove_prefix(1);
    }
  }
  return letters;
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  const auto is_visible = [](char letter) { return letter > ' ' && is_ascii(letter); };
  const Spellings spaces = {" ", "\t", "\n", "\u00A0", "\u3000", "\uFEFF"};
  while (!text.empty() && !is_visible(text.front()) && skip(text, spaces)) continue;
  while (!text.empty() && !is_visible(text.back()) && skip_last(text, spaces)) continue;
  return text;
}

std::string composed(std::string_view text) { return normalised(text, 0); }

std::string folded(std::string_view text) {
  std::string plain = normalised(text, UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE | UTF8PROC_LUMP);
  std::size_t size = 0;
  for (char letter : plain) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
    if (static_cast<unsigned char>(letter) > ' ') {
      plain[size++] = letter;
    } else if (size > 0 && plain[size - 1] != ' ') {
      plain[size++] = ' ';
    }
  }
  plain.resize(size > 0 && plain[size - 1] == ' ' ? size - 1 : size);
  return plain;
}

std::string shown(std::string_view text) {
  std::size_t length = std::min<std::size_t>(text.size(), 60);
  while (length < text.size() && (text[length] & 0xC0) == 0x80) ++length;
  return fmt::format("{:?}{}", text.substr(0, length), length < text.size() ? "..." : "");
}

std::string listed(std::span<const std::string> items) {
  constexpr std::size_t most = 12;
  const std::string list = fmt::format("{}", fmt::join(items.first(std::min(items.size(), most)), ", "));
  return items.size() > most ? fmt::format("{} and {} more", list, items.size() - most) : list;
}

std::optional<double> parse_number(std::string_view text, char decimal) {
  if (text.empty() || is_letter(text[0]) || text.size() > 400) return {};
  const bool percent = skip_last(text, {" %", "\u00A0%", "%"});
  std::string plain;
  if (!skip(text, {"+"}) && skip(text, {"-", "−"})) plain += '-';
  if (!take_whole_part(text, decimal, plain)) return {};
  if (skip(text, {{&decimal, 1}})) (plain += '.') += take_while(text, is_digit);
  if (percent) {
    plain += "e-2";
  } else if (skip(text, {"e", "E"})) {
    plain += !skip(text, {"+"}) && skip(text, {"-", "−"}) ? "e-" : "e";
    plain += take_while(text, is_digit);
  }
  double number = 0;
  const auto [end, fault] = std::from_chars(plain.data(), plain.data() + plain.size(), number);
  if (!text.empty() || fault != std::errc() || end != plain.data() + plain.size() || std::abs(number) > 1e30) return {};
  return number + 0.0;  // There is one zero.
}

std::optional<double> parse_any_number(std::string_view text) {
  const auto number = parse_number(text, '.');
  return number ? number : parse_number(text, ',');
}

bool resembles_number(std::string_view text) {
  const Spellings signs = {"$", "€", "£", "¥", "₹", "(", ")", "-", "°", " ", "\u00A0", "'"};
  // A fraction with a short unit or currency. Whole numbers with letters, such as 12C, are more often codes.
  if (const std::size_t first = text.find_first_of("0123456789"); first <= 4) {
    const std::size_t end = text.find_last_of("0123456789") + 1;
    const std::string_view figure = text.substr(first, end - first);
    const bool is_apart = first == 0 || text[first - 1] == ' ';
    if (is_apart && text.size() - end <= 5 && figure.find_first_of(".,") != std::string_view::npos &&
        parse_any_number(figure)) {
      return true;
    }
  }
  if (const std::size_t space = text.rfind(' ');
      space != std::string_view::npos && text.size() - space <= 4 && !is_digit(text.back())) {
    text = text.substr(0, space);
  }
  while (skip(text, signs) || skip_last(text, signs)) continue;
  return parse_any_number(text).has_value();
}

bool resembles_date(std::string_view text) {
  if (text.size() < 6 || text.size() > 40 || std::ranges::none_of(text, is_digit)) return false;
  const std::string letters = outline(text);
  std::string_view rest = letters;
  return skip(rest, {"99Y", "999", "9MY", "9M9", "M9Y", "Y99", "YM9"}) && rest.find('a') == std::string_view::npos;
}

}  // namespace troupe::detail::csv
