// The methods of Python's strings and dicts.

#include <unicode/uchar.h>

#include <algorithm>
#include <charconv>
#include <map>

#include "troupe/data/detail/jinja/builtins.hpp"
#include "troupe/data/detail/jinja/printing.hpp"

namespace troupe::detail::jinja {
namespace methods {
namespace {

constexpr std::size_t npos = std::string_view::npos;

/// The part of `text` that `view` is of its bytes.
Text part_of(const Text& text, std::string_view view) {
  const std::size_t begin = view.data() - text.view().data();
  return text.slice(begin, begin + view.size());
}

/// A count that is absent or negative sets no limit.
std::size_t limit_from(const Value& count) { return count.is_absent() || count.integer() < 0 ? npos : count.integer(); }

std::string_view separator_from(const Value& value) {
  if (value.text().size() == 0) throw Fault("an empty separator is not supported");
  return value.text().view();
}

template <Ends ends>
Value strip(const Value& self, const Arguments& arguments) {
  const auto [characters] = arguments.bind("chars");
  const std::string_view all = self.text().view();
  return part_of(self.text(),
                 characters.is_absent() ? stripped(all, ends) : stripped(all, ends, characters.text().view()));
}

std::vector<Value> split_at(const Text& text, std::string_view separator, std::size_t most_cuts) {
  std::vector<Value> parts;
  std::size_t begin = 0;
  for (; most_cuts > 0; --most_cuts) {
    const std::size_t end = find_text(text.view(), separator, begin);
    if (end == npos) break;
    parts.emplace_back(text.slice(begin, end));
    begin = end + separator.size();
  }
  parts.emplace_back(text.slice(begin));
  return parts;
}

std::vector<Value> split_at_spaces(const Text& text, std::size_t most_cuts) {
  std::vector<Value> words;
  for (std::string_view rest = stripped(text.view(), Ends::left); !rest.empty(); --most_cuts) {
    std::size_t size = most_cuts == 0 ? rest.size() : 0;
    for (std::size_t at = size; at < rest.size() && !is_space(next_character(rest, at));) size = at;
    words.emplace_back(part_of(text, rest.substr(0, size)));
    rest = stripped(rest.substr(size), Ends::left);
  }
  return words;
}

Value split(const Value& self, const Arguments& arguments) {
  const auto [separator, count] = arguments.bind("sep", "maxsplit");
  if (separator.is_absent()) return List{split_at_spaces(self.text(), limit_from(count))};
  return List{split_at(self.text(), separator_from(separator), limit_from(count))};
}

Value rsplit(const Value& self, const Arguments& arguments) {
  const auto [given, count] = arguments.bind("sep", "maxsplit");
  const std::string_view separator = separator_from(given);
  spend_on_bytes(self.text().size() * separator.size());
  std::vector<Value> parts;
  std::size_t end = self.text().size();
  for (std::size_t cuts = limit_from(count); cuts > 0; --cuts) {
    const std::size_t found = self.text().view().substr(0, end).rfind(separator);
    if (found == npos) break;
    parts.emplace_back(self.text().slice(found + separator.size(), end));
    end = found;
  }
  parts.emplace_back(self.text().slice(0, end));
  return List{{parts.rbegin(), parts.rend()}};
}

Value splitlines(const Value& self, const Arguments& arguments) {
  constexpr std::u32string_view line_ends = U"\n\r\v\f\x1C\x1D\x1E\x85\u2028\u2029";
  const auto [keeps_ends] = arguments.bind("keepends");
  const std::string_view all = self.text().view();
  List lines;
  for (std::size_t begin = 0, at = 0; at < all.size(); begin = at) {
    std::size_t end = at;
    while (at < all.size() && line_ends.find(next_character(all, at)) == npos) end = at;
    if (all.substr(end).starts_with("\r\n")) ++at;
    lines.items.emplace_back(self.text().slice(begin, keeps_ends.truth() ? at : end));
  }
  return lines;
}

Text joined(const std::vector<Value>& parts, const Text& separator) {
  Text text;
  for (const Value& part : parts) {
    if (&part != parts.data()) text += separator;
    text += part.text();
  }
  return text;
}

Value join(const Value& self, const Arguments& arguments) {
  return joined(arguments.bind("iterable")[0].elements()->items, self.text());
}

Value replace(const Value& self, const Arguments& arguments) {
  const auto [old, fresh, count] = arguments.bind("old", "new", "count");
  return joined(split_at(self.text(), separator_from(old), limit_from(count)), fresh.text());
}

/// The affix may be a tuple, of which any will do.
template <Ends end>
Value has_affix(const Value& self, const Arguments& arguments) {
  const auto is_there = [all = self.text().view()](const Value& affix) {
    spend_on_bytes(affix.text().size());
    return end == Ends::left ? all.starts_with(affix.text().view()) : all.ends_with(affix.text().view());
  };
  const auto [affix] = arguments.bind("affix");
  return affix.is<List>() ? std::ranges::any_of(affix.get<List>()->items, is_there) : is_there(affix);
}

template <Ends end>
Value remove_affix(const Value& self, const Arguments& arguments) {
  if (!has_affix<end>(self, arguments).truth()) return self;
  const std::size_t size = arguments.bind("affix")[0].text().size();
  return end == Ends::left ? self.text().slice(size) : self.text().slice(0, self.text().size() - size);
}

Value find(const Value& self, const Arguments& arguments) {
  const std::size_t found = find_text(self.text().view(), arguments.bind("sub")[0].text().view());
  return found == npos ? Value(-1) : Value(count_characters(self.text().view().substr(0, found)));
}

Value count(const Value& self, const Arguments& arguments) {
  return split_at(self.text(), separator_from(arguments.bind("sub")[0]), npos).size() - 1;
}

Text capitalized(const Text& text) {
  std::size_t size = 0;
  if (text.size() > 0) next_character(text.view(), size);
  Text changed = upper_case(text.slice(0, size));
  changed += lower_case(text.slice(size));
  return changed;
}

Text in_title_case(const Text& text) {
  Text changed;
  for (std::size_t begin = 0, at = 0; at < text.size(); begin = at) {
    while (at < text.size() && u_hasBinaryProperty(next_character(text.view(), at), UCHAR_CASED) != 0) continue;
    changed += capitalized(text.slice(begin, at));
  }
  return changed;
}

template <Text (*change)(const Text&)>
Value change_case(const Value& self, const Arguments& arguments) {
  arguments.bind();
  return change(self.text());
}

/// For the fields {}, {0} and {name}.
Value format(const Value& self, const Arguments& arguments) {
  const std::string_view all = self.text().view();
  Text text;
  for (std::size_t begin = 0, unnamed = 0;;) {
    const std::size_t open = all.find_first_of("{}", begin);
    text += self.text().slice(begin, open);
    if (open == npos) return text;
    if (all.substr(open + 1).starts_with(all[open])) {
      text += self.text().slice(open, open + 1);
      begin = open + 2;
      continue;
    }
    const std::size_t close = all.find('}', open);
    if (close == npos || close == open) throw Fault("the braces of a string to `format` do not match");
    const std::string_view field = all.substr(open + 1, close - open - 1);
    std::size_t place = field.empty() ? unnamed++ : npos;
    if (std::from_chars(field.begin(), field.end(), place).ptr != field.end()) place = npos;
    spend(arguments.named.size() + field.size());
    const auto named = std::ranges::find(arguments.named, field, &std::pair<std::string_view, Value>::first);
    if (named == arguments.named.end() && place >= arguments.positional.size()) {
      throw Fault("`format` has no value for {{{:.60}}}, or does not support it", field);
    }
    text += to_text(named != arguments.named.end() ? named->second : arguments.positional[place]);
    begin = close + 1;
  }
}

Value get(const Value& self, const Arguments& arguments) {
  const auto [key, otherwise] = arguments.bind("key", "default");
  if (const Value* found = self.dict().find(key)) return *found;
  return arguments.positional.size() + arguments.named.size() > 1 ? otherwise : None{};
}

Value items(const Value& self, const Arguments& arguments) {
  arguments.bind();
  List pairs;
  for (const auto& [key, value] : self.dict().entries) pairs.items.emplace_back(List{{key, value}, List::Kind::tuple});
  return pairs;
}

Value keys(const Value& self, const Arguments& arguments) {
  arguments.bind();
  return *self.elements();
}

Value values(const Value& self, const Arguments& arguments) {
  arguments.bind();
  List all;
  for (const auto& entry : self.dict().entries) all.items.push_back(entry.second);
  return all;
}

}  // namespace
}  // namespace methods

Builtin find_method(const Value& object, std::string_view name) {
  using namespace methods;
  static const std::map<std::string_view, Builtin> of_strings{{"capitalize", change_case<capitalized>},
                                                              {"count", count},
                                                              {"endswith", has_affix<Ends::right>},
                                                              {"find", find},
                                                              {"format", format},
                                                              {"join", join},
                                                              {"lower", change_case<lower_case>},
                                                              {"lstrip", strip<Ends::left>},
                                                              {"removeprefix", remove_affix<Ends::left>},
                                                              {"removesuffix", remove_affix<Ends::right>},
                                                              {"replace", replace},
                                                              {"rsplit", rsplit},
                                                              {"rstrip", strip<Ends::right>},
                                                              {"split", split},
                                                              {"splitlines", splitlines},
                                                              {"startswith", has_affix<Ends::left>},
                                                              {"strip", strip<Ends::both>},
                                                              {"title", change_case<in_title_case>},
                                                              {"upper", change_case<upper_case>}};
  static const std::map<std::string_view, Builtin> of_dicts{
      {"get", get}, {"items", items}, {"keys", keys}, {"values", values}};
  if (!object.is<Text>() && !object.is<Dict>()) return nullptr;
  const auto& table = object.is<Text>() ? of_strings : of_dicts;
  const auto found = table.find(name);
  return found != table.end() ? found->second : nullptr;
}

}  // namespace troupe::detail::jinja
