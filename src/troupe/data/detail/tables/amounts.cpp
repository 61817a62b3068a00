#include "troupe/data/detail/tables/amounts.hpp"

#include <utf8proc.h>

#include <algorithm>

#include "troupe/data/detail/listing.hpp"
#include "troupe/data/detail/tables/scanning.hpp"
#include "troupe/data/detail/tables/values.hpp"

namespace troupe::detail::csv {
namespace {

/// A sign such as € or R$, or a common currency's letters.
bool is_currency(std::string_view text) {
  if (text.size() > 6) return false;
  if (is_one_of(text, {"usd", "eur", "gbp", "chf", "jpy", "cny", "rmb", "inr", "cad", "aud", "nzd", "sek",
                       "nok", "dkk", "pln", "czk", "huf", "brl", "mxn", "zar", "krw", "rub", "sgd", "hkd",
                       "aed", "idr", "kr",  "kr.", "rs",  "rs.", "rp",  "fr.", "zł",  "kč"})) {
    return true;
  }
  take_while(text, is_letter);
  utf8proc_int32_t code = 0;
  const auto length = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code);
  return length > 0 && length == std::ssize(text) && utf8proc_category(code) == UTF8PROC_CATEGORY_SC;
}

/// Removes spaces, and one of `signs`, from both ends of what stands beside a figure. Tells whether there was one.
bool take_sign(std::string_view& text, Spellings signs) {
  const Spellings spaces = {" ", "\u00A0", "\u2009", "\u202F"};
  const auto trim = [&] {
    while (skip(text, spaces) || skip_last(text, spaces)) continue;
  };
  trim();
  const bool found = skip(text, signs) || skip_last(text, signs);
  trim();
  return found;
}

std::string unit_key(std::string_view before, std::string_view after) {
  std::string unit = folded(before) + folded(after);
  if (unit.ends_with('.')) unit.pop_back();
  if (unit.size() > 2 && unit.ends_with('s') && is_letter(unit[unit.size() - 2])) unit.pop_back();
  return unit;
}

/// The accounting format of spreadsheets writes zero as a dash beside the currency.
std::optional<Amount> parse_zero(std::string_view text) {
  if (!take_sign(text, {"-", "–", "—"}) || !is_currency(text)) return {};
  return Amount{.figure = "0", .unit = unit_key(text, ""), .is_money = true};
}

}  // namespace

std::optional<Amount> parse_amount(std::string_view text) {
  constexpr std::string_view digits = "0123456789";
  constexpr std::size_t longest_unit = 12;
  if (parse_any_number(text)) return Amount{.figure = text};
  std::size_t begin = text.substr(0, longest_unit).find_first_of(digits);
  if (begin == std::string_view::npos) return parse_zero(text);
  if (begin > 0 && text[begin - 1] == '.' && (begin == 1 || !is_letter(text[begin - 2]))) --begin;
  const bool has_power = text.size() > 2 && is_one_of(text.substr(text.size() - 2), {"m2", "m3", "t2"});
  std::size_t end = text.substr(0, text.size() - (has_power ? 1 : 0)).find_last_of(digits) + 1;
  if (end < text.size() && text[end] == '%') ++end;
  if (end <= begin) return {};

  std::string_view before = text.substr(0, begin);
  std::string_view after = text.substr(end);
  // In 12,- the dash stands for no cents. The figure keeps the mark, which shows that it is the decimal one.
  if (skip(after, {",--", ",-", ",–", ",—", ".--", ".-", ".–", ".—"})) ++end;
  if (!parse_any_number(text.substr(begin, end - begin))) return {};
  const bool is_bracketed = take_sign(before, {"("});
  if (is_bracketed != take_sign(after, {")"})) return {};
  const bool has_minus = take_sign(before, {"-", "−"}) || skip_last(after, {"-", "−"});
  take_sign(before, {"+", "'"});  // A spreadsheet's mark of a number that is kept as text.
  const bool is_unit =
      after.empty() || is_letter(after[0]) || !is_ascii(after[0]) || after[0] == '/' || after[0] == '$';
  if ((is_bracketed && has_minus) || !is_unit || after.size() > longest_unit) return {};
  if (!before.empty() && !is_currency(before)) return {};

  return Amount{.figure = text.substr(begin, end - begin),
                .unit = unit_key(before, after),
                .is_money = before.empty() ? is_currency(after) : after.empty(),
                .is_negated = is_bracketed || has_minus};
}

}  // namespace troupe::detail::csv
