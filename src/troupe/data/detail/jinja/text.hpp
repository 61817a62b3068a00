#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace troupe::detail::jinja {

/// Bytes that come from the caller's data, and not from the template.
struct Quote {
  std::size_t begin = 0;
  std::size_t end = 0;
  std::size_t source = 0;  ///< The number that the caller gave those data.
};

/// A string in UTF-8 that knows which of its bytes are quotes, however it is cut and joined. That is how a special
/// token that the template writes is told from its name in a message.
class Text {
 public:
  Text() = default;
  explicit Text(std::string_view bytes) { *this += bytes; }
  Text(std::string_view bytes, std::size_t source);

  std::string_view view() const { return bytes_; }
  std::size_t size() const { return bytes_.size(); }

  /// In order: all, or those that reach into a range.
  std::span<const Quote> quotes() const { return quotes_; }
  std::span<const Quote> quotes(std::size_t begin, std::size_t end) const;

  Text& operator+=(std::string_view bytes);
  Text& operator+=(const Text& other);

  Text slice(std::size_t begin, std::size_t end = std::string_view::npos) const;

  /// With each quote, and each stretch between quotes, replaced by what `change` makes of it.
  Text transformed(const std::function<std::string(std::string_view)>& change) const;

 private:
  std::string bytes_;
  std::vector<Quote> quotes_;
};

/// The character at `at`, which then moves past it. Bytes that are not UTF-8 give U+FFFD.
char32_t next_character(std::string_view text, std::size_t& at);
void append_character(std::string& text, char32_t character);
std::size_t count_characters(std::string_view text);

/// As Python's `str.isspace`.
bool is_space(char32_t character);

enum class Ends { left, right, both };

/// As Python's `str.strip`: without white space at its ends, or without any of `characters`.
std::string_view stripped(std::string_view text, Ends ends = Ends::both);
std::string_view stripped(std::string_view text, Ends ends, std::string_view characters);

/// As `std::string_view::find`, but in linear time.
std::size_t find_text(std::string_view text, std::string_view part, std::size_t from = 0);

Text upper_case(const Text& text);
Text lower_case(const Text& text);

}  // namespace troupe::detail::jinja
