#include "troupe/data/detail/tables/workbook.hpp"

#include <fmt/format.h>
#include <zip.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <pugixml.hpp>

#include "troupe/core/detail/encoding.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/tables/dates.hpp"
#include "troupe/data/detail/tables/values.hpp"

namespace troupe::detail::csv {
namespace {

constexpr std::size_t largest_part = std::size_t{1} << 30;
constexpr std::size_t most_sheet_rows = 1 << 20;
constexpr std::string_view damaged_workbook = "is a damaged workbook; save it again, or as CSV";

/// Some programs put a prefix before each name.
bool has_name(std::string_view qualified, std::string_view name) {
  return qualified.substr(qualified.find(':') + 1) == name;
}

pugi::xml_node child_named(const pugi::xml_node& node, std::string_view name) {
  return node.find_child([&](const pugi::xml_node& child) { return has_name(child.name(), name); });
}

/// A string is one text, or runs that each have their own font. Its phonetic reading is no part of it.
std::string string_in(const pugi::xml_node& item) {
  std::string text = child_named(item, "t").child_value();
  for (const pugi::xml_node& run : item) {
    if (has_name(run.name(), "r")) text += child_named(run, "t").child_value();
  }
  for (std::size_t at = 0; (at = text.find("_x000D_", at)) != std::string::npos;) text.replace(at, 7, 7, ' ');
  std::ranges::replace_if(text, [](char letter) { return letter == '\n' || letter == '\r'; }, ' ');
  return text;
}

bool is_date_format(int id, std::string_view code) {
  if (code.empty())
    return (id >= 14 && id <= 22) || (id >= 27 && id <= 36) || (id >= 45 && id <= 47) || (id >= 50 && id <= 58);
  // Text in quotes, a colour or currency in brackets, and a sign behind \ _ or * say nothing of the value.
  for (std::size_t at = 0; at < code.size(); ++at) {
    if (code[at] == '"' || code[at] == '[') {
      at = std::min(code.find(code[at] == '"' ? '"' : ']', at + 1), code.size());
    } else if (code[at] == '\\' || code[at] == '_' || code[at] == '*') {
      ++at;
    } else if (std::string_view("ymdhsYMDHS").find(code[at]) != std::string_view::npos) {
      return true;
    }
  }
  return false;
}

bool is_time_format(int id, std::string_view code) {
  if (code.empty()) return (id >= 18 && id <= 21) || (id >= 45 && id <= 47);
  return code.find(':') != std::string_view::npos && code.find_first_of("ydYD") == std::string_view::npos;
}

/// Of a cell such as "AB12", from 1; 0 if the cell does not say.
std::size_t column_in(std::string_view reference) {
  std::size_t column = 0;
  for (const char letter : reference.substr(0, 4)) {
    if (letter >= 'A' && letter <= 'Z') column = (26 * column) + (letter - 'A' + 1);
  }
  return column;
}

}  // namespace

Workbook::Workbook(const std::filesystem::path& file) : origin_(file.string()) {
  std::error_code unreadable;
  const std::uintmax_t size = std::filesystem::file_size(file, unreadable);
  if (unreadable) refuse("cannot be read: " + unreadable.message());
  limit_ = std::min<std::uintmax_t>(largest_part, (std::uintmax_t{16} << 20) + (200 * size));
  int cause = 0;
  zip_t* const opened = zip_open(file.c_str(), ZIP_RDONLY, &cause);
  if (opened == nullptr) {
    refuse(cause == ZIP_ER_OPEN ? "cannot be read"
                                : "is no workbook, or is damaged or has a password; save it again, or as CSV");
  }
  archive_.reset(opened, zip_discard);

  std::map<std::string, std::string> sheet_parts;
  const pugi::xml_document relations = read_part("xl/_rels/workbook.xml.rels");
  for (const pugi::xml_node& relation : relations.document_element()) {
    const std::string_view type = relation.attribute("Type").value();
    const std::string target = relation.attribute("Target").value();
    const std::string part = target.starts_with('/') ? target.substr(1) : "xl/" + target;
    if (type.ends_with("/worksheet")) sheet_parts[relation.attribute("Id").value()] = part;
    if (type.ends_with("/styles") && styles_.empty()) read_styles(part);
    if (!type.ends_with("/sharedStrings") || strings_.size() > 0) continue;
    const pugi::xml_document strings = read_part(part);
    for (const pugi::xml_node& item : strings.document_element()) strings_.push_back(string_in(item));
  }

  const pugi::xml_document book = read_part("xl/workbook.xml");
  counts_from_1904_ = child_named(book.document_element(), "workbookPr").attribute("date1904").as_bool();
  for (const pugi::xml_node& sheet : child_named(book.document_element(), "sheets")) {
    const auto id = sheet.find_attribute([](const pugi::xml_attribute& one) { return has_name(one.name(), "id"); });
    const auto part = sheet_parts.extract(id.value());
    if (part && std::string_view(sheet.attribute("state").as_string("visible")) == "visible") {
      sheets_.push_back({sheet.attribute("name").value(), part.mapped()});
    }
  }
  if (sheets_.empty()) refuse("has no sheet of cells");
}

pugi::xml_document Workbook::read_part(const std::string& part) const {
  zip_stat_t facts{};
  if (zip_stat(archive_.get(), part.c_str(), ZIP_FL_NOCASE, &facts) != 0) refuse(damaged_workbook);
  if (facts.size > limit_) refuse(fmt::format("unpacks to more than the limit of {} bytes; save it as CSV", limit_));
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> entry(zip_fopen_index(archive_.get(), facts.index, 0),
                                                                zip_fclose);
  std::string bytes(facts.size, '\0');
  char beyond = 0;  // libzip checks the checksum when it is asked for more than there is.
  pugi::xml_document document;
  if (!entry || zip_fread(entry.get(), bytes.data(), bytes.size()) != std::ssize(bytes) ||
      zip_fread(entry.get(), &beyond, 1) != 0 ||
      !document.load_buffer(bytes.data(), bytes.size(), pugi::parse_default | pugi::parse_ws_pcdata_single)) {
    refuse(damaged_workbook);
  }
  return document;
}

void Workbook::read_styles(const std::string& part) {
  const pugi::xml_document document = read_part(part);
  std::map<int, Style> custom;
  for (const pugi::xml_node& entry : child_named(document.document_element(), "numFmts")) {
    const int id = entry.attribute("numFmtId").as_int();
    const std::string_view code = entry.attribute("formatCode").value();
    const bool is_padding = code.size() <= 32 && code.find_first_not_of('0') == std::string_view::npos;
    custom[id] = {.is_date = is_date_format(id, code),
                  .is_time = is_time_format(id, code),
                  .digits = is_padding ? code.size() : 0};
  }
  for (const pugi::xml_node& style : child_named(document.document_element(), "cellXfs")) {
    const int id = style.attribute("numFmtId").as_int();
    styles_.push_back(custom.contains(id)
                          ? custom.at(id)
                          : Style{.is_date = is_date_format(id, ""), .is_time = is_time_format(id, "")});
  }
}

std::string Workbook::text_of(const pugi::xml_node& cell) const {
  const std::string_view type = cell.attribute("t").as_string("n");
  if (type == "inlineStr") return string_in(child_named(cell, "is"));
  const pugi::xml_text value = child_named(cell, "v").text();
  std::string text = value.get();
  if (text.empty() && type != "str" && !child_named(cell, "f").empty()) {
    refuse(fmt::format("the formula in cell {} has no value yet; open the workbook in a spreadsheet, and save it",
                       shown(cell.attribute("r").value())));
  }
  if (text.empty()) return text;
  if (type == "b") return value.as_bool() ? "TRUE" : "FALSE";
  if (type == "s") {
    if (value.as_ullong() >= strings_.size()) refuse(damaged_workbook);
    return std::string(strings_[value.as_ullong()]);
  }
  const auto number = type == "n" ? parse_number(text, '.') : std::nullopt;
  if (!number) return text;
  const std::size_t index = cell.attribute("s").as_uint();
  const Style style = index < styles_.size() ? styles_[index] : Style();
  const bool is_moment = style.is_date && *number >= 0 && *number < 2.9e6;
  if (is_moment && *number < (style.is_time ? 4 : 1)) return time_text(*number);
  // Excel counts a 29 February 1900, so its days before that are off by one.
  const double epoch = counts_from_1904_ ? 24107 : *number < 60 ? 25568 : 25569;
  if (is_moment) return date_text(*number - epoch);
  return style.digits > 1 ? fmt::format("{:0{}}", *number, style.digits) : fmt::format("{}", *number);
}

std::string Workbook::as_csv(std::size_t sheet) const {
  const pugi::xml_document document = read_part(sheets_[sheet].part);
  std::vector<std::pair<std::string, std::size_t>> rows;  // Each with the number of its fields.
  std::size_t width = 0;
  std::size_t bytes = 0;
  for (const pugi::xml_node& row : child_named(document.document_element(), "sheetData")) {
    const std::size_t number = row.attribute("r").as_ullong(rows.size() + 1);
    if (number <= rows.size() || number > most_sheet_rows) refuse(damaged_workbook);
    rows.resize(number);
    auto& [line, fields] = rows.back();
    for (std::size_t column = 0; const pugi::xml_node& cell : row) {
      column = std::max(column + 1, column_in(cell.attribute("r").value()));
      const std::string content = text_of(cell);
      if (content.empty()) continue;
      line.append(column - std::max<std::size_t>(fields, 1), ',') += in_quotes(content);
      fields = column;
      if (line.size() > longest_row) refuse(fmt::format("row {} is longer than the limit of 1 MiB", number));
    }
    width = std::max(width, fields);
    bytes += line.size();
    if (bytes + (rows.size() * width) > limit_) {
      refuse(fmt::format("unpacks to more than the limit of {} bytes; save it as CSV", limit_));
    }
  }
  std::string text;
  for (const auto& [line, fields] : rows) (text += line).append(fields > 0 ? width - fields : 0, ',') += '\n';
  if (!is_utf8(text)) refuse(damaged_workbook);
  return bytes > 0 ? text : "";
}

void Workbook::refuse(std::string_view fault) const { throw InputError(fmt::format("{}: {}", origin_, fault)); }

}  // namespace troupe::detail::csv
