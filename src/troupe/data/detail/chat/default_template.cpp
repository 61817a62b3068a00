#include "troupe/data/detail/chat/default_template.hpp"

#include <fmt/format.h>

#include <iomanip>
#include <sstream>

namespace troupe::detail {
namespace {

constexpr std::string_view default_template_body = R"({{- start }}
{%- if tools %}
  {{- '### Tools:\n' }}
  {%- for tool in tools %}
    {{- tool | tojson + '\n' }}
  {%- endfor %}
  {{- '\n' }}
{%- endif %}
{%- for message in messages %}
  {%- if not loop.first %}
    {{- '\n\n' }}
  {%- endif %}
  {{- '### ' + message.role | capitalize + ':\n' }}
  {%- if message.reasoning_content %}
    {{- '<think>\n' + message.reasoning_content + '\n</think>\n' }}
  {%- endif %}
  {%- if message.content is string %}
    {{- message.content }}
  {%- elif message.content %}
    {{- message.content | tojson }}
  {%- endif %}
  {%- for entry in message.tool_calls or [] %}
    {%- set call = entry.function or entry %}
    {%- if message.content or not loop.first %}
      {{- '\n' }}
    {%- endif %}
    {{- '<tool_call>{"name": ' + call.name | tojson + ', "arguments": ' + (call.arguments or {}) | tojson }}
    {{- '}</tool_call>' }}
  {%- endfor %}
  {%- if message.role == 'assistant' %}
    {{- end }}
  {%- endif %}
{%- endfor %}
{%- if add_generation_prompt %}
  {{- '\n\n### Assistant:\n' }}
{%- endif %}
)";

}  // namespace

std::string default_chat_template(std::string_view start, std::string_view end) {
  // Control characters stay as they are, since llama.cpp's Jinja has no escapes for them.
  const auto literal = [](std::string_view text) { return (std::ostringstream() << std::quoted(text)).str(); };
  return fmt::format("{{%- set start = {} %}}\n{{%- set end = {} %}}\n{}", literal(start), literal(end),
                     default_template_body);
}

}  // namespace troupe::detail
