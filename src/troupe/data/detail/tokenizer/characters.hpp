#pragma once

// The characters of UTF-8, and the classes of them by which a tokenizer cuts text. Lengths are in bytes.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace troupe::detail::tokenizing {

struct Character {
  std::int32_t code = -1;  ///< -1 for a byte that is not UTF-8, and for no text.
  std::size_t length = 0;
};

Character first_of(std::string_view text);
Character last_of(std::string_view text);

std::string utf8_of(std::int32_t code);

/// Whether a byte of UTF-8 does.
inline bool begins_character(char byte) { return (byte & 0xC0) != 0x80; }

bool is_digit(Character character);
bool is_space(Character character);

/// Of the UTF-8 that `text` begins with.
std::size_t valid_length(std::string_view text);

std::size_t leading_space(std::string_view text);
std::size_t trailing_space(std::string_view text);

/// A byte-level vocabulary spells each byte with a visible letter.
std::string letters_of_bytes(std::string_view bytes);

/// The inverse; nothing if there are other characters.
std::optional<std::string> bytes_of_letters(std::string_view letters);

/// The versions of Unicode that patterns and these classes follow.
std::string unicode_versions();

}  // namespace troupe::detail::tokenizing
