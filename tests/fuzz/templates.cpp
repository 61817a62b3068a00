#include "tests/fuzz/targets.hpp"
#include "troupe/data/detail/chat/chat_format.hpp"
#include "troupe/data/detail/jinja/template.hpp"

namespace troupe::fuzz {
namespace {

using detail::ensure;

const detail::OrderedJson& template_variables() {
  static const auto variables = detail::OrderedJson::parse(R"({"tools":[{"name":"f","of":{"n":[1,2.5,null,true]}}],
      "messages":[{"role":"user","content":" é<|end|>\n"},{"role":"assistant","content":"<think>a</think> b"},
                  {"role":"user","content":""},{"role":"assistant","content":"","tool_calls":[{"name":"f"}]}]})");
  return variables;
}

void run_jinja(std::string_view input) {
  static const detail::jinja::Value variables = detail::jinja::value_from(template_variables(), 0);
  const detail::jinja::Text text = detail::jinja::Template(input, "input").render(variables.dict()).text;
  for (std::size_t done = 0; const detail::jinja::Quote& quote : text.quotes()) {
    ensure(done <= quote.begin && quote.begin < quote.end && quote.end <= text.size(),
           "quotes lie in order in their text");
    done = quote.end;
  }
}

Seeds jinja_seeds() {
  return {
      "{% set s = messages[0].content %}{{ s[::-1] ~ s[1:-2].strip(' ') | upper, s.split('<', 1), s.rsplit('|'), "
      "s.split(),"
      " s.splitlines(), s.replace('e', s), s.title(), s.find('d'), s.startswith(('a', ' ')), '{0}{a}'.format(s, a=1) "
      "}}",
      "{{ tools | tojson(indent=2, sort_keys=true, ensure_ascii=true) | indent(1) }}{{ tools.0.of | dictsort | first }}"
      "{{ messages | selectattr('role', 'eq', 'user') | map(attribute='content') | sort | unique | join(',') | title "
      "}}",
      "  {#- a #}\n{% macro m(n, d={'a': (1,)}) -%}\n{{ m(n - 1) if n is odd and n > 0 else d.items() | list }}{% "
      "endmacro %}"
      "{{ m(3) }}{% raw %}{{{% endraw %}{% set t | trim %} \\{{ '\\u00e9\\x41\\7' * 2 }}{% endset %}{{ t | length }}",
      "{% set n = namespace(x=1) %}{% for a, b in [[7, 2], [-3, 1.5e1]] if a not in range(1, 5, 2) %}"
      "{% set n.x = n.x + a // b % 3 ** 2 / '4' | int %}{% if loop.last %}{% break %}{% endif %}{% else %}{% endfor %}"
      "{{ n.x | abs }}{{ strftime_now('%-d %B') }}{{ dict(tools[0], k=[1, 2] | sum).get('k') | default(none) }}"};
}

void run_chat_template(std::string_view input) {
  static const detail::ChatFormat base = [] {
    detail::Json json = detail::Json::parse(data::Tokenizer().json());
    json["added_tokens"] = detail::Json::parse(R"([{"id":256,"content":"<|end|>","special":true}])");
    return detail::ChatFormat::from_folder(data::Tokenizer::parse(json.dump(), "bytes"), {});
  }();
  const detail::ChatFormat format = base.with_template(std::string(input), "input");
  const detail::Conversation conversation{.messages = template_variables()["messages"],
                                          .tools = template_variables()["tools"]};
  const std::string text = format.text(conversation, false);
  if (text.size() > 100000) return;  // More only takes longer.
  const auto [tokens, trained] = format.training_tokens(conversation);
  ensure(tokens.size() == trained.size(), "each token is trained on or not");
  ensure(format.tokenizer().decode(tokens) == text, "tokens spell the text that they were made of");
}

Seeds chat_template_seeds() {
  return {
      "{% for m in messages %}<{{ m.role }}>\n{% generation %}{{ m.content.split('</think>')[-1] | trim }}"
      "{{ m.tool_calls }}{% endgeneration %}<|end|> {% endfor %}{{ '<assistant>\n' if add_generation_prompt }}",
      "{{ tools }}{% for i in range(messages | length) %}{{ messages[i] | tojson }}{{ eos_token }}{% endfor %}"};
}

}  // namespace

std::span<const Target> template_targets() {
  static constexpr Target table[] = {{"jinja", run_jinja, jinja_seeds},
                                     {"chat_template", run_chat_template, chat_template_seeds}};
  return table;
}

}  // namespace troupe::fuzz
