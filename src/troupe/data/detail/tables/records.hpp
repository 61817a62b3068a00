#pragma once

// The grammar of CSV: RFC 4180, with any separator, and with spaces allowed around a field.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace troupe::detail::csv {

constexpr std::size_t longest_row = 1 << 20;
constexpr std::size_t most_columns = 16384;

/// The separator of a table with one column.
constexpr char no_separator = '\n';

/// Strings end to end, of less than 4 GiB in all.
class Fields {
 public:
  std::size_t size() const { return ends_.size(); }

  std::string_view operator[](std::size_t index) const {
    const std::size_t begin = index == 0 ? 0 : ends_[index - 1];
    return {text_.data() + begin, ends_[index] - begin};
  }

  /// With nothing between them.
  std::string_view all() const { return text_; }

  /// The size, less the empty fields at the end.
  std::size_t width() const;

  void push_back(std::string_view field);
  void clear();

  bool operator==(const Fields&) const = default;

 private:
  std::string text_;
  std::vector<std::uint32_t> ends_;
};

/// A place in a text whose lines end in line feeds.
struct Records {
  std::string_view rest;
  char separator = no_separator;
  std::uint32_t next_line = 1;
  std::uint32_t line = 0;    ///< Where the record that was read last begins.
  std::string fault;         ///< What is wrong with that record, if anything. Then only its first line has been passed.
  bool counts_rows = false;  ///< Whether a record counts as one line, whatever line breaks its fields hold.
  std::size_t unread = 0;    ///< No record begins in so many last bytes, since the text goes on.

  /// Reads the next record that is not empty, with its fields trimmed. False at the end.
  bool next(Fields& fields);
};

/// As a field that may hold anything.
std::string in_quotes(std::string_view text);

}  // namespace troupe::detail::csv
