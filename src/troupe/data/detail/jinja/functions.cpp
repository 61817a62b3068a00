// The global functions of Jinja and of transformers.

#include <map>

#include "troupe/data/detail/jinja/builtins.hpp"
#include "troupe/data/detail/jinja/operators.hpp"
#include "troupe/data/detail/jinja/printing.hpp"

namespace troupe::detail::jinja {
namespace {

Value make_dict(const Value& /*self*/, const Arguments& arguments) { return dict_from(arguments); }

Value make_range(const Value& /*self*/, const Arguments& arguments) {
  constexpr std::size_t longest = 100'000;  // As in Jinja's sandbox.
  const auto [first, second, third] = arguments.bind("start", "stop", "step");
  const bool has_start = arguments.positional.size() > 1;
  const std::int64_t stop = (has_start ? second : first).integer();
  const std::int64_t step = third.is<Undefined>() ? 1 : third.integer();
  if (step == 0) throw Fault("the step of a range is zero");
  List numbers;
  for (std::int64_t next = has_start ? first.integer() : 0; step > 0 ? next < stop : next > stop;) {
    if (numbers.items.size() == longest) throw Fault("a range is longer than the limit of {}", longest);
    numbers.items.emplace_back(next);
    if (__builtin_add_overflow(next, step, &next)) break;
  }
  return numbers;
}

Value raise_exception(const Value& /*self*/, const Arguments& arguments) {
  throw Refusal(fmt::format("{:.500}", to_text(arguments.bind("message")[0]).view()));
}

/// A job's tokens must not depend on the day on which a worker reads its data. So it is always the start of 26 July
/// 2024, the date that Llama 3's templates give where they have no clock.
Value strftime_now(const Value& /*self*/, const Arguments& arguments) {
  static const std::map<std::string_view, std::string_view> fields{
      {"%Y", "2024"}, {"%y", "24"},  {"%m", "07"},       {"%-m", "7"},       {"%B", "July"},      {"%b", "Jul"},
      {"%d", "26"},   {"%-d", "26"}, {"%e", "26"},       {"%A", "Friday"},   {"%a", "Fri"},       {"%j", "208"},
      {"%H", "00"},   {"%I", "12"},  {"%M", "00"},       {"%S", "00"},       {"%p", "AM"},        {"%z", ""},
      {"%Z", ""},     {"%%", "%"},   {"%T", "00:00:00"}, {"%D", "07/26/24"}, {"%F", "2024-07-26"}};
  const auto [given] = arguments.bind("format");
  const std::string_view format = given.text().view();
  Text date;
  for (std::size_t begin = 0;;) {
    const std::size_t percent = format.find('%', begin);
    date += given.text().slice(begin, percent);
    if (percent == std::string_view::npos) return date;
    const std::string_view field = format.substr(percent, format.substr(percent).starts_with("%-") ? 3 : 2);
    if (!fields.contains(field)) throw Fault("`{}` is not supported in `strftime_now`", field);
    date += fields.at(field);
    begin = percent + field.size();
  }
}

}  // namespace

Dict dict_from(const Arguments& arguments) {
  if (arguments.positional.size() > 1) throw Fault("a dict is made from one value, and from named ones");
  Dict dict;
  for (const Value& given : arguments.positional) {
    const auto all = given.elements();
    for (const Value& item : all->items) {
      dict.set(given.is<Dict>() ? item : item_of(item, 0), given.is<Dict>() ? item_of(given, item) : item_of(item, 1));
    }
    spend(all->items.size());
  }
  for (const auto& [name, value] : arguments.named) dict.set(Text(name), value);
  return dict;
}

Builtin find_function(std::string_view name) {
  static const std::map<std::string_view, Builtin> table{
      {"dict", make_dict}, {"raise_exception", raise_exception}, {"range", make_range}, {"strftime_now", strftime_now}};
  const auto found = table.find(name);
  return found != table.end() ? found->second : nullptr;
}

}  // namespace troupe::detail::jinja
