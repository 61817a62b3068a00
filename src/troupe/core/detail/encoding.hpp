#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace troupe::detail {

/// The length of the UTF-8 sequence that `text`, which is not empty, begins with; 0 if there is none.
std::size_t sequence_length(std::string_view text);

bool is_utf8(std::string_view text);

/// Text as editors and spreadsheets save it (UTF-8, UTF-16 or UTF-32 with or without a byte-order mark, Windows-1252;
/// lines that end in CRLF or CR), as UTF-8 with LF. What is binary or mixes encodings is an InputError that begins with
/// `origin` and names the line.
std::string decode_text(std::string_view bytes, std::string_view origin);

/// As `decode_text`, for text of any size: hands it to `take` in pieces of about a megabyte, each of whole characters.
void decode_text(std::string_view bytes, std::string_view origin, const std::function<void(std::string_view)>& take);

}  // namespace troupe::detail
