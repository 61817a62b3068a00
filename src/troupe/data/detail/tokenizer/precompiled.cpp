// SentencePiece compiles its rules of normalization into a map: the size of a trie in 4 bytes, that trie as a double
// array in the format of darts-clone, and the replacements, each of which ends in a zero byte.

#include "troupe/data/detail/tokenizer/precompiled.hpp"

#include <openssl/evp.h>
#include <utf8proc.h>

#include <cstring>
#include <optional>

#include "troupe/data/detail/tokenizer/characters.hpp"
#include "troupe/data/detail/tokenizer/fields.hpp"

namespace troupe::detail::tokenizing {
namespace {

void require_of_map(bool holds, std::string_view otherwise) {
  if (!holds) throw InputError(fmt::format("its \"precompiled_charsmap\" is damaged: {}", otherwise));
}

/// The padding becomes zero bytes.
std::string bytes_of_base64(std::string_view base64) {
  std::string bytes(base64.size(), '\0');
  const int size =
      EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                      reinterpret_cast<const unsigned char*>(base64.data()), static_cast<int>(base64.size()));
  require_of_map(size >= 0, "it is not Base64");
  bytes.resize(size);
  return bytes;
}

class CharacterMap {
 public:
  explicit CharacterMap(std::string_view bytes) {
    std::uint32_t size = 0;
    require_of_map(bytes.size() > sizeof size, "it is cut short");
    std::memcpy(&size, bytes.data(), sizeof size);
    bytes.remove_prefix(sizeof size);
    require_of_map(size > 0 && size < bytes.size() && bytes.ends_with('\0'), "it is cut short");
    require_of_map(size % sizeof(Unit) == 0, "its trie has an odd size");
    units_.resize(size / sizeof(Unit));
    std::memcpy(units_.data(), bytes.data(), size);
    replacements_ = bytes.substr(size);
    require_of_map(valid_length(replacements_) == replacements_.size(), "its replacements are not UTF-8");
    for (std::size_t node = 0; node < units_.size(); ++node) {
      if (node == 0 || !units_[node].is_value()) check(node);
    }
  }

  /// That of the shortest key with which `text` begins.
  std::optional<std::string_view> replacement_of(std::string_view text) const {
    std::size_t node = 0;
    for (const unsigned char byte : text) {
      node = children_of(node) ^ byte;
      if (byte == 0 || units_[node].is_value() || units_[node].label() != byte) break;
      if (units_[node].ends_key()) return &replacements_[units_[children_of(node)].value()];
    }
    return {};
  }

 private:
  /// A node, or the value of the key that ends at its parent.
  struct Unit {
    bool is_value() const { return (bits >> 31) != 0; }
    std::uint32_t value() const { return bits & 0x7FFF'FFFF; }
    std::uint32_t label() const { return bits & 0xFF; }
    bool ends_key() const { return (bits & 0x100) != 0; }
    std::uint32_t offset() const { return (bits >> 10) << ((bits & 0x200) != 0 ? 8 : 0); }

    std::uint32_t bits = 0;
  };

  /// The child for a byte is at this place XOR that byte.
  std::size_t children_of(std::size_t node) const { return node ^ units_[node].offset(); }

  /// All that `replacement_of` relies on.
  void check(std::size_t node) const {
    constexpr std::size_t longest_replacement = 64;
    require_of_map((children_of(node) | 0xFF) < units_.size(), "its trie leads outside itself");
    if (!units_[node].ends_key()) return;
    const std::size_t begin = units_[children_of(node)].value();
    require_of_map(begin < replacements_.size() && begins_character(replacements_[begin]),
                   "its trie leads to no replacement");
    require_of_map(replacements_.find('\0', begin) - begin <= longest_replacement, "a replacement is too long");
  }

  std::vector<Unit> units_;
  std::string replacements_;
};

/// Of the first character as a reader sees it, with its accents and whatever else belongs to it.
std::size_t grapheme_length(std::string_view text) {
  utf8proc_int32_t state = 0;
  Character last = first_of(text);
  std::size_t length = last.length;
  while (length < text.size()) {
    const Character next = first_of(text.substr(length));
    if (utf8proc_grapheme_break_stateful(last.code, next.code, &state)) break;
    length += next.length;
    last = next;
  }
  return length;
}

}  // namespace

// Unlike SentencePiece, `tokenizers` replaces a short grapheme as a whole, and a longer one character by character.
Step precompiled(std::string_view base64) {
  constexpr std::size_t longest_whole = 5;
  return [map = CharacterMap(bytes_of_base64(base64))](const Piece& piece, const PieceSink& take) {
    Rewriter rewriter(piece);
    const auto replace = [&](std::size_t begin, std::size_t length) {
      const auto replacement = map.replacement_of(piece.text.substr(begin, length));
      if (!replacement) return false;
      rewriter.keep(begin);
      rewriter.replace(begin + length, *replacement);
      return true;
    };
    for (std::size_t begin = 0, end = 0; begin < piece.text.size(); begin = end) {
      end += grapheme_length(piece.text.substr(begin));
      if (end - begin <= longest_whole && replace(begin, end - begin)) continue;
      for (std::size_t at = begin, length = 0; at < end; at += length) {
        length = first_of(piece.text.substr(at)).length;
        replace(at, length);
      }
    }
    take(rewriter.finish());
  };
}

}  // namespace troupe::detail::tokenizing
