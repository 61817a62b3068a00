#include "troupe/data/detail/chat/template_input.hpp"

#include <algorithm>

#include "troupe/core/error.hpp"
#include "troupe/data/detail/jinja/template.hpp"

namespace troupe::detail {
namespace {

/// A tool's result may be any JSON, so a list counts as parts only if all its items look like parts.
bool is_list_of_parts(const OrderedJson& content, bool is_result) {
  const auto is_text = [](const OrderedJson& part) { return member(part, "type") == "text"; };
  return content.is_array() && (!is_result || (!content.empty() && std::ranges::all_of(content, is_text)));
}

jinja::Value content_for_template(const OrderedJson& message, std::size_t source) {
  const OrderedJson& content = member(message, "content");
  if (content.is_null()) return jinja::Text();
  if (!is_list_of_parts(content, member(message, "role") == "tool")) return jinja::value_from(content, source);
  jinja::Text joined;
  for (const OrderedJson& part : content) {
    const OrderedJson& text = member(part, "text");
    if (!text.is_string()) throw jinja::Fault("a part of its content is not text");
    joined += jinja::Text(text.get_ref<const std::string&>(), source);
  }
  return joined;
}

/// OpenAI's API has the arguments as a string of JSON, which a template would quote once more.
OrderedJson calls_for_template(OrderedJson calls) {
  if (!calls.is_array()) throw jinja::Fault("its tool_calls are not a list");
  for (OrderedJson& call : calls) {
    OrderedJson& function = member(call, "function").is_object() ? call["function"] : call;
    if (!member(function, "arguments").is_string()) continue;
    const std::string text = function["arguments"].get<std::string>();
    function["arguments"] =
        jinja::stripped(text).empty() ? OrderedJson::object() : parse_ordered_json(text, "a tool call's arguments");
  }
  return calls;
}

jinja::Value message_for_template(const OrderedJson& message, std::size_t index) {
  if (!member(message, "role").is_string()) throw jinja::Fault("it has no role");
  const std::size_t source = QuoteSource::message(index);
  jinja::Dict dict{.mark = index};
  for (const auto& [key, value] : message.get_ref<const OrderedJson::object_t&>()) {
    const auto add = [&](jinja::Value item) { dict.entries.emplace_back(jinja::Text(key, source), std::move(item)); };
    if (key == "role") {
      add(jinja::value_from(value));  // A template may build a special token from it, as in '<|' + role + '|>'.
    } else if (key == "content") {
      add(content_for_template(message, source));
    } else if (key == "tool_calls") {
      if (!value.empty()) add(jinja::value_from(calls_for_template(value), QuoteSource::calls(index)));
    } else if (key != "weight" && !value.is_null()) {
      add(jinja::value_from(value, source));
    }
  }
  if (!message.contains("content")) dict.set(jinja::Text("content"), jinja::Text());
  return dict;
}

}  // namespace

TemplateInput template_input(const Conversation& conversation) {
  if (!conversation.messages.is_array() || conversation.messages.empty()) {
    throw InputError("the conversation has no messages");
  }
  TemplateInput input{.tools = jinja::None{}};
  try {
    if (!conversation.tools.empty()) input.tools = jinja::value_from(conversation.tools, QuoteSource::tools);
  } catch (const jinja::Fault& fault) {
    throw InputError(fmt::format("tools: {}", fault.what()));
  }
  try {
    for (const OrderedJson& message : conversation.messages) {
      input.messages.push_back(message_for_template(message, input.messages.size()));
    }
  } catch (const std::runtime_error& fault) {
    throw InputError(fmt::format("message {}: {}", input.messages.size() + 1, fault.what()));
  }
  return input;
}

}  // namespace troupe::detail
