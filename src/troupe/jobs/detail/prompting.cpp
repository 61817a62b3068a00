#include "troupe/jobs/detail/prompting.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "troupe/core/error.hpp"
#include "troupe/data/detail/chat/chat_format.hpp"
#include "troupe/data/detail/tokenizer/rules.hpp"

namespace troupe::detail {

models::Tokens tokens_to_continue(const data::Tokenizer& tokenizer, std::string_view text) {
  models::Tokens tokens = tokenizer.encode(text);
  tokens.resize(tokens.size() - rules_of(tokenizer).after_text.size());
  return tokens;
}

models::Tokens tokens_to_answer(const ChatFormat& format, std::string_view message) {
  Conversation conversation;
  conversation.messages.push_back({{"role", "user"}, {"content", message}});
  return format.prompt_tokens(conversation);
}

models::Tokens stop_tokens(const PublishedFiles& files, const data::Tokenizer& tokenizer, const ChatFormat* format) {
  models::Tokens tokens;
  if (const auto end = tokenizer.end_of_text()) tokens.push_back(*end);
  if (format != nullptr) tokens.push_back(format->end_of_turn());
  for (const char* const file : {"generation_config.json", "config.json"}) {
    const Json settings = json_among(files, file);
    for (const Json& id : member(settings, "eos_token_id")) {  // One id, or a list.
      if (id.is_number_integer()) tokens.push_back(id.get<std::int32_t>());
    }
  }
  return tokens;
}

std::int64_t cache_values(const models::DecoderOptions& options, std::int64_t rows, std::int64_t context) {
  return rows * context * 2 * options.transformer.layers * options.kv_heads * options.head_width;
}

// A chunk of the prompts goes through one block at a time, and then each row's last token through the head.
std::size_t answering_arena(const models::DecoderOptions& options, std::int64_t rows, std::int64_t context) {
  const std::int64_t widest = (3 * options.hidden) + (4 * options.transformer.width);
  return rows * ((std::min<std::int64_t>(context, 256) * widest) + options.transformer.vocabulary) * sizeof(float);
}

models::SamplingOptions published_sampling(const PublishedFiles& files, bool insists_on_drawing) {
  const std::string file = "generation_config.json";
  if (!files.contains(file)) return {};
  const Json settings = json_among(files, file);
  const auto number = [&](const char* name, double fallback, double most = 1e9) {
    const Json& value = member(settings, name);
    if (value.is_null()) return fallback;
    if (value.is_number() && value >= 0 && value <= most) return value.get<double>();
    throw InputError(fmt::format("{}: {} is {:.40}, expected a number from 0 to {}", file, name, value.dump(), most));
  };
  const bool draws = member(settings, "do_sample") == true;
  const double usual_top_k = draws && !settings.contains("top_k") ? 50 : 0;  // A null turns it off.
  return {.temperature = draws || insists_on_drawing ? number("temperature", 1) : 0,
          .top_k = member(settings, "top_k") == -1 ? 0 : static_cast<std::int64_t>(number("top_k", usual_top_k)),
          .top_p = number("top_p", 1, 1),
          .min_p = number("min_p", 0, 1),
          .repetition_penalty = number("repetition_penalty", 1)};
}

}  // namespace troupe::detail
