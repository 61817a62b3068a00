#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace troupe::detail {

enum class ChatKind { chat, preferences, prompts };

/// A line of JSON Lines, an element of an array, or a row of a table.
struct ChatRecord {
  std::string json;       ///< Not yet parsed, so that many threads can do that.
  std::int64_t line = 0;  ///< Or the row, in Parquet.
  bool is_cells = false;  ///< Whether its fields are a table's cells, in which a list can only be spelt as text.
};

/// Hands on each record of a file in JSON Lines, JSON, CSV or Parquet, or of a workbook. Returns notes on how it was
/// read. Every fault is an InputError that names the file.
std::vector<std::string> read_chat_records(const std::filesystem::path& file, ChatKind kind,
                                           const std::string& encoding, const std::function<void(ChatRecord)>& take);

}  // namespace troupe::detail
