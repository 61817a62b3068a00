#include "troupe/data/detail/csv/values.hpp"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <memory>

namespace troupe::detail::csv {
namespace {

using Spellings = std::initializer_list<std::string_view>;

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_ascii(char letter) { return (letter & 0x80) == 0; }
bool is_lower(char letter) { return letter >= 'a' && letter <= 'z'; }

/// Removes the first of `spellings` that `text` begins with, and tells whether there was one.
bool skip(std::string_view& text, Spellings spellings) {
  for (const std::string_view spelling : spellings) {
    if (!text.starts_with(spelling)) continue;
    text.remove_prefix(spelling.size());
    return true;
  }
  return false;
}

bool skip_last(std::string_view& text, Spellings spellings) {
  for (const std::string_view spelling : spellings) {
    if (!text.ends_with(spelling)) continue;
    text.remove_suffix(spelling.size());
    return true;
  }
  return false;
}

template <class Predicate>
std::string_view take_while(std::string_view& text, Predicate holds) {
  const std::string_view taken = text.substr(0, std::ranges::find_if_not(text, holds) - text.begin());
  text.remove_prefix(taken.size());
  return taken;
}

/// The number that exactly `count` digits spell, or -1.
int take_number(std::string_view& text, std::size_t count) {
  const std::string_view digits = text.substr(0, count);
  if (digits.size() < count || !std::ranges::all_of(digits, is_digit)) return -1;
  text.remove_prefix(count);
  int number = 0;
  for (const char digit : digits) number = (10 * number) + (digit - '0');
  return number;
}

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
  while (skip(text, {decimal == '.' ? "," : ".", " ", "'", "’", "\u00A0", "\u2009", "\u202F"})) {
    const std::string_view group = take_while(text, is_digit);
    const bool is_indian = group.size() == 2 && first.size() <= 2 && decimal == '.' && text.starts_with(',');
    if (first.empty() || first.size() > 3 || first[0] == '0' || (group.size() != 3 && !is_indian)) return false;
    plain += group;
  }
  return true;
}

/// The seconds since midnight in Greenwich of "09:30", with seconds and a zone if it has them.
std::optional<double> parse_time(std::string_view text) {
  const auto take_minutes = [&] {
    const int hours = take_number(text, 2);
    const int minutes = skip(text, {":"}) || !text.empty() ? take_number(text, 2) : 0;
    return hours < 0 || hours > 24 || minutes < 0 || minutes > 59 ? NAN : (60.0 * hours) + minutes;
  };
  double seconds = 60 * take_minutes();
  if (skip(text, {":"})) {
    const auto part =
        parse_number(take_while(text, [](char letter) { return is_digit(letter) || letter == '.'; }), '.');
    seconds += part && *part < 61 ? *part : NAN;
  }
  if (skip(text, {"+", " +"})) {
    seconds -= 60 * take_minutes();
  } else if (skip(text, {"-", " -"})) {
    seconds += 60 * take_minutes();
  } else {
    skip(text, {"Z", " UTC"});
  }
  return text.empty() && !std::isnan(seconds) ? std::optional(seconds) : std::nullopt;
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
    } else if (const std::string_view word = take_while(rest, is_lower); !word.empty()) {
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

std::optional<double> parse_number(std::string_view text, char decimal) {
  if (text.size() > 400) return {};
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

std::optional<double> parse_date(std::string_view text) {
  const int year = take_number(text, 4);
  const int month = skip(text, {"-", "/"}) ? take_number(text, 2) : -1;
  const int day = skip(text, {"-", "/"}) ? take_number(text, 2) : -1;
  if (year < 0 || month < 0 || day < 0) return {};
  const std::chrono::year_month_day date = std::chrono::year(year) / month / day;
  const auto seconds = skip(text, {"T", " "}) ? parse_time(text) : text.empty() ? std::optional(0.0) : std::nullopt;
  if (!date.ok() || !seconds) return {};
  return static_cast<double>(std::chrono::sys_days(date).time_since_epoch().count()) + (*seconds / 86400);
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

bool is_figure(std::string_view text) {
  const std::string letters = outline(text);
  return letters.find_first_of("9YN") != std::string::npos && letters.find('a') == std::string::npos;
}

}  // namespace troupe::detail::csv
