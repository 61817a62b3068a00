#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace troupe::detail {

/// Whether a file that begins so is JSON Lines or an array of objects, whatever its name.
bool begins_as_json(std::string_view start);

/// Follows JSON letter by letter, to tell where a value ends.
class JsonNesting {
 public:
  void pass(char letter);

  /// Of all quotes and brackets.
  bool is_outside() const { return depth_ == 0 && !quoted_; }

 private:
  std::int64_t depth_ = 0;
  bool quoted_ = false;
  bool escaped_ = false;
};

/// Takes JSON Lines or one JSON array in pieces, and hands on each record unparsed, with the line in which it begins.
/// Memory stays bounded.
class JsonRecords {
 public:
  JsonRecords(std::string origin, std::function<void(std::string_view record, std::int64_t line)> take)
      : origin_(std::move(origin)), take_(std::move(take)) {}

  void add(std::string_view piece);

  /// Throws one InputError for all the faults of the file, with their lines. `add` does so once there are many.
  void finish();

  /// For what `take` finds wrong with a record.
  void note_fault(std::int64_t line, std::string_view cause);
  bool has_faults() const { return !faults_.empty(); }

  bool is_in_lines() const { return place_ == Place::in_lines; }

 private:
  enum class Place { at_start, in_lines, in_array, after_array };

  struct Fault {
    std::string cause;
    std::vector<std::int64_t> lines;
  };

  std::size_t add_to_line(std::string_view piece);
  std::size_t add_to_element(std::string_view piece);
  void end_record();
  [[noreturn]] void report_faults() const;

  std::string origin_;
  std::function<void(std::string_view, std::int64_t)> take_;
  Place place_ = Place::at_start;
  std::string record_;
  std::int64_t line_ = 1;  ///< In which `record_` begins.
  JsonNesting nesting_;    ///< Of the element so far.
  std::vector<Fault> faults_;
  int faulty_records_ = 0;
};

/// As JsonRecords, but it hands on the text in one field of each record.
class JsonDocuments {
 public:
  JsonDocuments(std::string origin, std::string field, std::function<void(std::string_view)> take);
  JsonDocuments(const JsonDocuments&) = delete;
  JsonDocuments& operator=(const JsonDocuments&) = delete;

  void add(std::string_view piece) { records_.add(piece); }
  void finish() { records_.finish(); }

 private:
  void take_record(std::string_view record, std::int64_t line);
  std::string text_of_record(std::string_view record, std::int64_t line) const;

  std::string field_;
  std::function<void(std::string_view)> take_;
  JsonRecords records_;
};

}  // namespace troupe::detail
