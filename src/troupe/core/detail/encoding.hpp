#pragma once

#include <string>
#include <string_view>

namespace troupe::detail {

bool is_utf8(std::string_view text);

/// Text as editors and spreadsheets save it (UTF-8, UTF-16 or UTF-32 with or without a byte-order mark, Windows-1252;
/// lines that end in CRLF or CR), as UTF-8 with LF. What is binary or mixes encodings is an InputError that begins with
/// `origin` and names the line.
std::string decode_text(std::string_view bytes, std::string_view origin);

}  // namespace troupe::detail
