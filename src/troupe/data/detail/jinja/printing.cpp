#include "troupe/data/detail/jinja/printing.hpp"

#include <unicode/uchar.h>

#include <algorithm>
#include <cmath>

#include "troupe/data/detail/jinja/operators.hpp"

namespace troupe::detail::jinja {
namespace {

/// Python and fmt choose the same digits, and turn to exponents at the same sizes.
std::string float_repr(double number) {
  if (std::isnan(number)) return "nan";
  const std::string digits = fmt::format("{}", number);
  return digits.find_first_of(".ei") == std::string::npos ? digits + ".0" : digits;
}

/// In quotation marks, with each character for which `escape` gives something replaced by that.
template <class Escape>
Text in_quotes(const Text& text, std::string_view mark, const Escape& escape) {
  Text quoted(mark);
  quoted += text.transformed([&](std::string_view bytes) {
    std::string escaped;
    for (std::size_t at = 0; at < bytes.size();) {
      const std::size_t begin = at;
      const std::string spelling = escape(next_character(bytes, at));
      escaped += spelling.empty() ? bytes.substr(begin, at - begin) : spelling;
    }
    return escaped;
  });
  quoted += mark;
  return quoted;
}

Text string_repr(const Text& text) {
  const auto has = [&](char mark) { return text.view().find(mark) != std::string_view::npos; };
  const char mark = has('\'') && !has('"') ? '"' : '\'';
  return in_quotes(text, {&mark, 1}, [&](std::uint32_t code) -> std::string {
    if (code == '\\' || code == static_cast<std::uint32_t>(mark)) return {'\\', static_cast<char>(code)};
    if (code == '\n' || code == '\r' || code == '\t') return code == '\n' ? "\\n" : code == '\r' ? "\\r" : "\\t";
    if (code == ' ' || (U_GET_GC_MASK(code) & (U_GC_C_MASK | U_GC_Z_MASK)) == 0) return {};
    if (code <= 0xFF) return fmt::format("\\x{:02x}", code);
    return code <= 0xFFFF ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
  });
}

void write_repr(const Value& value, Text& out) {
  if (const auto* text = value.get<Text>()) {
    out += string_repr(*text);
  } else if (const auto* list = value.get<List>()) {
    const bool is_tuple = list->kind == List::Kind::tuple;
    out += is_tuple ? "(" : "[";
    for (const Value& item : list->items) {
      if (&item != list->items.data()) out += ", ";
      write_repr(item, out);
    }
    out += !is_tuple ? "]" : list->items.size() == 1 ? ",)" : ")";
  } else if (const auto* dict = value.get<Dict>()) {
    out += "{";
    for (const auto& entry : dict->entries) {
      if (&entry != dict->entries.data()) out += ", ";
      write_repr(entry.first, out);
      out += ": ";
      write_repr(entry.second, out);
    }
    out += "}";
  } else if (value.is<bool>()) {
    out += value.truth() ? "True" : "False";
  } else if (value.is_number()) {
    out += value.is<double>() ? float_repr(value.number()) : std::to_string(value.integer());
  } else if (value.is_absent()) {
    out += value.is<None>() ? "None" : "Undefined";
  } else {
    throw Fault("printing {} is not supported", value.description());
  }
}

std::string json_escape(std::uint32_t code, bool ascii) {
  constexpr std::string_view named = "\"\\\b\f\n\r\t";
  if (const std::size_t place = code < 0x80 ? named.find(static_cast<char>(code)) : named.npos; place != named.npos) {
    return {'\\', "\"\\bfnrt"[place]};
  }
  if (code >= ' ' && (code < 0x7F || !ascii)) return {};
  if (code <= 0xFFFF) return fmt::format("\\u{:04x}", code);
  return fmt::format("\\u{:04x}\\u{:04x}", int{U16_LEAD(code)}, int{U16_TRAIL(code)});
}

std::string json_scalar(const Value& value) {
  if (value.is<None>()) return "null";
  if (value.is<bool>()) return value.truth() ? "true" : "false";
  if (value.is_integer()) return std::to_string(value.integer());
  if (!value.is<double>()) throw Fault("{} cannot be written as JSON", value.description());
  if (std::isfinite(value.number())) return float_repr(value.number());
  return std::isnan(value.number()) ? "NaN" : value.number() > 0 ? "Infinity" : "-Infinity";
}

class JsonWriter {
 public:
  JsonWriter(const JsonStyle& style, Text& out) : style_(style), out_(out) {}

  void write(const Value& value) {
    if (const auto* text = value.get<Text>()) {
      out_ += in_quotes(*text, "\"", [&](std::uint32_t code) { return json_escape(code, style_.ascii); });
    } else if (const auto* list = value.get<List>()) {
      write_all("[", list->items, "]");
    } else if (const auto* dict = value.get<Dict>()) {
      auto entries = dict->entries;
      if (style_.sorts_keys) std::ranges::stable_sort(entries, less, &std::pair<Value, Value>::first);
      write_all("{", entries, "}");
    } else {
      out_ += json_scalar(value);
    }
  }

 private:
  void write(const std::pair<Value, Value>& entry) {
    write(entry.first.is<Text>() ? entry.first : Text(json_scalar(entry.first)));
    out_ += style_.after_key;
    write(entry.second);
  }

  template <class Item>
  void write_all(std::string_view open, const std::vector<Item>& items, std::string_view close) {
    out_ += open;
    ++depth_;
    for (const Item& item : items) {
      if (&item != items.data()) out_ += style_.after_item;
      break_line();
      write(item);
    }
    --depth_;
    if (!items.empty()) break_line();
    out_ += close;
  }

  void break_line() {
    if (!style_.indent) return;
    out_ += "\n";
    for (int level = 0; level < depth_; ++level) out_ += *style_.indent;
  }

  const JsonStyle& style_;
  Text& out_;
  int depth_ = 0;
};

}  // namespace

Text to_text(const Value& value) {
  Text text;
  if (value.is<Text>()) {
    text += value.text();
  } else if (!value.is<Undefined>()) {
    write_repr(value, text);
  }
  return text;
}

Text to_json_text(const Value& value, const JsonStyle& style) {
  Text text;
  JsonWriter(style, text).write(value);
  return text;
}

}  // namespace troupe::detail::jinja
