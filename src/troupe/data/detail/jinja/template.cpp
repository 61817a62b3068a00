#include "troupe/data/detail/jinja/template.hpp"

#include <limits>

#include "troupe/core/error.hpp"
#include "troupe/data/detail/jinja/builtins.hpp"

namespace troupe::detail::jinja {

Template::Template(std::string_view source, std::string origin) : origin_(std::move(origin)) {
  int line = 1;
  try {
    if (source.size() > largest_template) {
      throw Fault("the template is longer than the limit of {} MiB", largest_template >> 20);
    }
    root_ = std::make_shared<const Node>(parse(source, line));
  } catch (const Fault& fault) {
    throw InputError(fmt::format("{}:{}: {}", origin_, line, fault.what()));
  }
}

Rendering Template::render(const Dict& variables) const {
  int line = 1;
  try {
    const Budget budget;
    return interpret(*root_, variables, line);
  } catch (const Fault& fault) {
    throw InputError(fmt::format("{}:{}: {}", origin_, line, fault.what()));
  } catch (const Refusal& refusal) {
    throw InputError(fmt::format("the chat template refuses the conversation: {}", refusal.what()));
  }
}

Value value_from(const OrderedJson& json, std::optional<std::size_t> source) {
  const auto text = [&](const std::string& bytes) { return source ? Text(bytes, *source) : Text(bytes); };
  if (json.is_string()) return text(json.get_ref<const std::string&>());
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_float()) return json.get<double>();
  if (json.is_number_unsigned() && json.get<std::uint64_t>() > std::numeric_limits<std::int64_t>::max()) {
    throw Fault("the integer {} is too large; write it as a string", json.dump());
  }
  if (json.is_number()) return json.get<std::int64_t>();
  if (json.is_array()) {
    List list;
    for (const OrderedJson& item : json) list.items.push_back(value_from(item, source));
    return list;
  }
  if (!json.is_object()) return None{};
  Dict dict;
  for (const auto& [key, item] : json.get_ref<const OrderedJson::object_t&>()) {
    dict.entries.emplace_back(text(key), value_from(item, source));
  }
  return dict;
}

}  // namespace troupe::detail::jinja
