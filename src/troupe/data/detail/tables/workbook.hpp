#pragma once

// The cells of an .xlsx file (ECMA-376, part 1, section 18). libzip unpacks it, and pugixml parses its parts.

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "troupe/data/detail/tables/records.hpp"

struct zip;

namespace pugi {
class xml_document;  // NOLINT(readability-identifier-naming)
class xml_node;      // NOLINT(readability-identifier-naming)
}  // namespace pugi

namespace troupe::detail::csv {

/// Every fault is an InputError that names the file.
class Workbook {
 public:
  explicit Workbook(const std::filesystem::path& file);

  /// Those that are not hidden.
  std::size_t sheets() const { return sheets_.size(); }
  const std::string& name(std::size_t sheet) const { return sheets_[sheet].name; }

  /// A line for each row, so that a message's line is the row's number. Dates are as in 2024-01-31 09:30:00.
  std::string as_csv(std::size_t sheet) const;

 private:
  struct Sheet {
    std::string name;
    std::string part;
  };

  /// What a cell's number format changes of its meaning.
  struct Style {
    bool is_date = false;
    bool is_time = false;    ///< Without a day, as a duration is.
    std::size_t digits = 0;  ///< To which a code is padded with zeros.
  };

  pugi::xml_document read_part(const std::string& part) const;
  void read_styles(const std::string& part);
  std::string text_of(const pugi::xml_node& cell) const;
  [[noreturn]] void refuse(std::string_view fault) const;

  std::string origin_;
  std::shared_ptr<zip> archive_;
  std::size_t limit_ = 0;  ///< Of the bytes in a part, and in a sheet's text.
  std::vector<Sheet> sheets_;
  Fields strings_;
  std::vector<Style> styles_;
  bool counts_from_1904_ = false;
};

}  // namespace troupe::detail::csv
