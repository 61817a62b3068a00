#include "troupe/core/detail/json.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <limits>

#include "troupe/core/detail/encoding.hpp"
#include "troupe/core/detail/file.hpp"
#include "troupe/core/detail/ordered_json.hpp"
#include "troupe/core/error.hpp"

namespace troupe::detail {
namespace {

constexpr int deepest = 64;

/// Where `text` first nests too deeply or has a key too many, or npos. Copying, comparing or printing a value takes
/// stack for each level.
std::size_t find_excess(std::string_view text, std::size_t most_keys) {
  std::array<std::size_t, deepest + 1> keys{};
  int depth = 0;
  bool quoted = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"') quoted = !quoted;
    if (quoted) {
      if (letter == '\\') ++at;
    } else if (letter == '[' || letter == '{') {
      if (++depth > deepest) return at;
      keys[depth] = 0;
    } else if (letter == ']' || letter == '}') {
      depth = std::max(depth - 1, 0);
    } else if (letter == ':' && ++keys[depth] > most_keys) {
      return at;
    }
  }
  return std::string_view::npos;
}

/// The library's message less its number, its place, and its quotation of the text, which may be huge.
std::string_view cause_of(const Json::exception& error) {
  std::string_view cause = error.what();
  const std::size_t dash = cause.find(" - ");
  cause.remove_prefix(dash != std::string_view::npos ? dash + 3 : cause.find("] ") + 2);
  return cause.substr(0, std::min<std::size_t>(cause.find("; last read"), 160));
}

template <class Tree>
Tree parse_tree(std::string_view text, std::string_view origin, std::int64_t first_line, std::size_t most_keys) {
  const auto fault = [&](std::size_t at, std::string_view what) {
    return InputError(
        fmt::format("{}:{}: {}", origin, first_line + std::ranges::count(text.substr(0, at), '\n'), what));
  };
  if (const std::size_t at = find_excess(text, most_keys); at != std::string_view::npos) {
    if (text[at] == ':') throw fault(at, fmt::format("a JSON object has more keys than the limit of {}", most_keys));
    throw fault(at, fmt::format("the JSON nests deeper than the limit of {}", deepest));
  }
  // The library takes a zero byte for the end of the text.
  if (const std::size_t at = text.find('\0'); at != std::string_view::npos) {
    throw fault(at, "this is not JSON: it holds a zero byte");
  }
  try {
    return Tree::parse(text);
  } catch (const Json::parse_error& error) {
    throw fault(error.byte - 1, fmt::format("this is not JSON: {}", cause_of(error)));
  } catch (const Json::exception& error) {
    throw fault(0, fmt::format("this is not JSON: {}", cause_of(error)));
  }
}

}  // namespace

Json parse_json(std::string_view text, std::string_view origin, std::int64_t first_line) {
  return parse_tree<Json>(text, origin, first_line, std::numeric_limits<std::size_t>::max());
}

OrderedJson parse_ordered_json(std::string_view text, std::string_view origin, std::int64_t first_line) {
  return parse_tree<OrderedJson>(text, origin, first_line, 10'000);
}

Json read_json(const std::filesystem::path& file, std::size_t limit) {
  return parse_json(decode_text(read_file(file, limit), file.string()), file.string());
}

const Json& member(const Json& object, std::string_view name) {
  static const Json none;
  const auto found = object.find(name);
  return found == object.end() ? none : *found;
}

const OrderedJson& member(const OrderedJson& object, std::string_view name) {
  static const OrderedJson none;
  const auto found = object.find(name);
  return found == object.end() ? none : *found;
}

}  // namespace troupe::detail
