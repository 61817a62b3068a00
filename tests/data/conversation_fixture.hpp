#pragma once

#include <fmt/format.h>

#include "tests/core/fixtures.hpp"
#include "tests/core/variables.hpp"
#include "troupe/data/detail/chat/keys.hpp"
#include "troupe/data/detail/chat/rows.hpp"

namespace troupe::test {

/// A token for each byte, and the special tokens ^ and $ around each message. So "^u:hi$" is six tokens.
inline detail::ChatFormat terse_chat_format() {
  using detail::Json;
  Json tokenizer = Json::parse(data::Tokenizer().json());
  for (const std::string name : {"^", "$"}) {
    tokenizer["added_tokens"].push_back({{"id", int{name[0]}}, {"content", name}, {"special", true}});
  }
  const std::string jinja =
      "{% if tools %}^{{ tools | tojson }}${% endif %}"
      "{% for m in messages %}{% if m.content == 'taboo' %}{{ raise_exception('Not that word') }}{% endif %}"
      "^{{ m.role[0] }}:{{ m.content }}{% if 'tool_calls' in m %}{{ m.tool_calls[0].function | tojson }}{% endif %}$"
      "{% endfor %}{% if add_generation_prompt %}^a:{% endif %}";
  return detail::ChatFormat::from_files(
      data::Tokenizer::parse(tokenizer.dump(), "terse", "$"),
      {{"chat_template.jinja", jinja}, {"tokenizer_config.json", R"({"eos_token": "$"})"}}, "terse");
}

/// Reads conversations through a job file, as users do, with a cache of its own.
class ConversationFiles : public testing::Test {
 protected:
  using Lines = std::vector<std::string>;

  ConversationFiles() { variables.set("XDG_CACHE_HOME", cache.path()); }

  Config job(const std::filesystem::path& path, const std::string& keys) const {
    return Config::parse(fmt::format("[data]\npath = '{}'\n{}", path.string(), keys), folder.path() / "job.toml");
  }

  data::Splits read_job(const Config& config, std::int64_t longest = 8192) const {
    const bool has_pairs = config.find<std::string>("data.kind") == "preferences";
    data::Splits splits = (has_pairs ? detail::read_preferences : detail::read_chat)(config, format, longest);
    config.reject_unknown_keys();
    return splits;
  }

  data::Splits read(const std::string& content, const std::string& keys = "", const char* name = "c.jsonl") const {
    return read_job(job(folder.write(name, content), keys));
  }

  std::string fault(const std::string& content, const std::string& keys = "", const char* name = "c.jsonl") const {
    return refusal([&] { read(content, keys, name); });
  }

  /// The sequences in file order, with what is trained between < and >.
  Lines spelt(const data::Dataset& samples) const {
    const auto& rows = dynamic_cast<const detail::ChatRows&>(samples);
    Lines lines;
    for (std::int64_t item = 0; item < rows.items(); ++item) {
      for (const auto& [tokens, trained] : rows.sequences(item)) {
        std::string& line = lines.emplace_back();
        for (std::size_t i = 0; i < tokens.size(); ++i) {
          if (trained[i] && !trained[i - 1]) line += '<';
          line += static_cast<char>(tokens[i]);
          if (trained[i] && (i + 1 == tokens.size() || !trained[i + 1])) line += '>';
        }
      }
    }
    return lines;
  }

  Lines spelt(const data::Splits& splits) const { return spelt(*splits.train); }

  /// A line of 8 tokens more than these two have.
  static std::string exchange(const std::string& prompt, const std::string& completion) {
    return detail::Json{{"prompt", prompt}, {"completion", completion}}.dump() + "\n";
  }

  static constexpr const char* pairs = "kind = 'preferences'\n";

  ScratchFolder folder;
  ScratchFolder cache;
  Variables variables;
  detail::ChatFormat format = terse_chat_format();
};

}  // namespace troupe::test
