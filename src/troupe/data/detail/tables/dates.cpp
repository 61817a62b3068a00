#include "troupe/data/detail/tables/dates.hpp"

// English names in any letter case, whatever the C++ library makes of them. The CMake package sets this to 0.
#undef ONLY_C_LOCALE
#define ONLY_C_LOCALE 1
#include <date/date.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <sstream>

#include "troupe/data/detail/listing.hpp"
#include "troupe/data/detail/tables/scanning.hpp"
#include "troupe/data/detail/tables/values.hpp"

namespace troupe::detail::csv {
namespace {

struct Moment {
  date::fields<std::chrono::nanoseconds> fields;
  std::chrono::minutes offset{};
};

/// Nothing unless the format covers all of the text.
std::optional<Moment> read_moment(const std::string& text, const std::string& pattern) {
  thread_local std::istringstream stream;  // Making one takes longer than reading a date.
  stream.clear();
  stream.str(text);
  Moment moment;
  date::from_stream(stream, pattern.c_str(), moment.fields, static_cast<std::string*>(nullptr), &moment.offset);
  if (stream.fail() || stream.peek() != std::istringstream::traits_type::eof()) return {};
  return moment;
}

struct DateShape {
  std::string_view shape;  ///< 9 for one or two digits, Y for four, C for eight, and a for a word.
  std::string_view pattern;
  std::optional<DateOrder> order;
};

constexpr DateShape date_shapes[] = {{"Y99", "%Y-%m-%d"},
                                     {"99Y", "%d-%m-%Y", DateOrder::day_first},
                                     {"99Y", "%m-%d-%Y", DateOrder::month_first},
                                     {"999", "%d-%m-%y", DateOrder::day_first},
                                     {"999", "%m-%d-%y", DateOrder::month_first},
                                     {"999", "%y-%m-%d", DateOrder::year_first},
                                     {"9aY", "%d-%b-%Y"},
                                     {"9a9", "%d-%b-%y"},
                                     {"a9Y", "%b-%d-%Y"},
                                     {"a99", "%b-%d-%y"},
                                     {"Ya9", "%Y-%b-%d"},
                                     {"a9aY", "%a-%d-%b-%Y"},
                                     {"aa9Y", "%a-%b-%d-%Y"},
                                     {"C", "%Y%m%d"},
                                     {"Y9", "%Y-%m"},
                                     {"9Y", "%m-%Y"},
                                     {"aY", "%b-%Y"},
                                     {"a9", "%b-%y"},
                                     {"Ya", "%Y-%b"}};

std::optional<double> parse_day(std::string_view text, std::optional<DateOrder> order) {
  const bool may_be_version = text.size() < 8 && text.find('.') != std::string_view::npos;  // As 1.2.10 is.
  // Spreadsheets write a month as Feb-24, whereas Feb 24 is a day.
  const bool ends_in_year =
      text.size() > 3 && std::string_view("-/'").find(text[text.size() - 3]) != std::string_view::npos;
  std::string shape;
  std::string words;
  while (!text.empty()) {
    if (!words.empty()) words += '-';
    if (const std::string_view digits = take_while(text, is_digit); !digits.empty()) {
      shape += digits.size() <= 2 ? '9' : digits.size() == 4 ? 'Y' : digits.size() == 8 ? 'C' : '?';
      words += digits;
      skip(text, {"st", "nd", "rd", "th", "年", "月", "日"});
    } else if (const std::string_view word = take_while(text, is_letter); !word.empty()) {
      shape += 'a';
      words += is_one_of(word, {"sept"}) ? word.substr(0, 3) : word;
    } else {
      return {};
    }
    skip(text, {", ", ". ", " '", "'", "-", "/", ".", ",", " "});
  }
  const auto* const found = std::ranges::find_if(
      date_shapes, [&](const DateShape& one) { return one.shape == shape && (!one.order || one.order == order); });
  if (found == std::end(date_shapes) || may_be_version || (shape == "a9" && !ends_in_year)) return {};
  const bool is_month = shape.size() == 2;
  const auto moment =
      read_moment(is_month ? words + "-1" : words, std::string(found->pattern) + (is_month ? "-%d" : ""));
  if (!moment || !moment->fields.ymd.ok()) return {};
  // Many a code has the shape of a month, or eight digits.
  const int year = static_cast<int>(moment->fields.ymd.year());
  if (shape.size() <= 2 && (year < 1800 || year > 2200)) return {};
  return static_cast<double>(date::sys_days(moment->fields.ymd).time_since_epoch().count());
}

/// The seconds since midnight in Greenwich.
std::optional<double> parse_time(std::string_view text, int last_hour) {
  skip_last(text, {" UTC", " GMT", "Z"});
  const std::string_view clock = text.substr(0, text.find_first_not_of("0123456789:."));
  const std::string_view zone = text.substr(std::min(text.find_first_of("+-"), text.size()));
  const bool has_half = text.find_first_of("mM") != std::string_view::npos;
  const std::string_view whole = clock.substr(0, clock.find('.'));
  const auto colons = std::ranges::count(whole, ':');
  if (colons > 2 || (colons > 0 && whole.size() - whole.rfind(':') != 3)) return {};
  std::string pattern = has_half ? "%I" : "%H";
  if (colons > 0) pattern += colons == 1 ? ":%M" : ":%M:%30S";
  if (colons == 0 && whole.size() > 2) pattern += whole.size() == 6 ? "%M%30S" : "%M";
  if (has_half) pattern += " %p";
  if (!zone.empty()) pattern += zone.find(':') == std::string_view::npos ? " %z" : " %Ez";
  const auto moment = read_moment(std::string(text), pattern);
  if (!moment) return {};
  const auto& time = moment->fields.tod;
  const double seconds = static_cast<double>((time.seconds() + time.subseconds()).count()) / 1e9;
  if (time.hours().count() > last_hour || time.minutes().count() > 59 || seconds >= 61) return {};
  const auto minutes = static_cast<double>((time.hours() + time.minutes()).count());
  return (60 * minutes) + seconds - (60 * static_cast<double>(moment->offset.count()));
}

/// Where the time begins, behind a space or a T; 0 if there is only a time, and the size if there is none.
std::size_t start_of_time(std::string_view text) {
  if (const std::size_t word = text.find(" at "); word != std::string_view::npos) return word + 4;
  if (const std::size_t colon = text.find(':'); colon != std::string_view::npos) {
    return text.find_last_of(" T", colon) + 1;
  }
  for (const std::size_t at : {10, 8}) {  // ISO 8601 also allows 2024-01-31 09 and 20240131T0930.
    const bool follows_date = text.size() > at + 1 && std::ranges::all_of(text.substr(0, 4), is_digit);
    if (follows_date && is_digit(text[at - 1]) && (text[at] == 'T' || text[at] == ' ')) return at + 1;
  }
  return text.size();
}

}  // namespace

std::optional<double> parse_date(std::string_view text, std::optional<DateOrder> order) {
  if (text.size() < 4 || text.size() > 60) return {};
  std::string plain;  // Newer systems put a narrow space before AM.
  if (!std::ranges::all_of(text, is_ascii)) {
    for (std::string_view rest = text; !rest.empty();) {
      if (skip(rest, {"\u202F", "\u00A0"})) {
        plain += ' ';
      } else {
        plain += rest.front();
        rest.remove_prefix(1);
      }
    }
    text = plain;
  }
  const std::size_t start = start_of_time(text);
  if (start == text.size()) return parse_day(text, order);
  std::string_view before = text.substr(0, start == 0 ? 0 : start - 1);
  skip_last(before, {" at", " @", " -"});
  const auto day = start == 0 ? std::optional(0.0) : parse_day(trimmed(before), order);
  const auto seconds = day ? parse_time(text.substr(start), start == 0 ? 99 : 24) : std::nullopt;
  return seconds ? std::optional(*day + (*seconds / 86400)) : std::nullopt;
}

bool is_date(std::string_view text) {
  return parse_date(text, DateOrder::day_first) || parse_date(text, DateOrder::month_first) ||
         parse_date(text, DateOrder::year_first);
}

std::vector<DateOrder> fitting_orders(std::span<const std::string_view> cells, std::optional<DateOrder> usual) {
  std::vector<DateOrder> orders;
  std::size_t most = 0;
  double narrowest = INFINITY;
  for (const DateOrder order : {DateOrder::day_first, DateOrder::month_first, DateOrder::year_first}) {
    std::size_t dates = 0;
    double first = INFINITY;
    double last = -INFINITY;
    for (const std::string_view cell : cells) {
      const auto days = parse_date(cell, order);
      if (!days) continue;
      ++dates;
      first = std::min(first, *days);
      last = std::max(last, *days);
    }
    if (dates > most) orders.clear();
    const bool is_unlikely = order == DateOrder::year_first && order != usual && last - first >= narrowest;
    if (dates < most || (is_unlikely && !orders.empty())) continue;
    narrowest = orders.empty() ? last - first : std::min(narrowest, last - first);
    most = dates;
    orders.push_back(order);
  }
  return orders;
}

std::string date_text(double days) {
  const std::chrono::milliseconds since_1970(std::llround(days * 86400e3));
  const date::sys_days day(std::chrono::floor<date::days>(since_1970));
  const date::year_month_day parts(day);
  const std::string text = fmt::format("{:04}-{:02}-{:02}", static_cast<int>(parts.year()),
                                       static_cast<unsigned>(parts.month()), static_cast<unsigned>(parts.day()));
  const auto rest = static_cast<double>((since_1970 - day.time_since_epoch()).count());
  return rest == 0 ? text : text + ' ' + time_text(rest / 86400e3);
}

std::string time_text(double days) {
  const std::int64_t count = std::llround(days * 86400e3);
  const std::string text = fmt::format("{:02}:{:02}:{:02}", count / 3600000, count / 60000 % 60, count / 1000 % 60);
  return count % 1000 == 0 ? text : fmt::format("{}.{:03}", text, count % 1000);
}

}  // namespace troupe::detail::csv
