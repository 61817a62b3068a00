#pragma once

#include <chrono>

#include "cli/language_model.hpp"
#include "troupe/models/generator.hpp"
#include "troupe/train/detail/inference.hpp"

namespace troupe::cli {

/// What a model has added to one prompt.
struct Answer {
  using Seconds = std::chrono::duration<double>;

  models::Tokens tokens;  ///< Without the one that has ended it.
  std::string text;
  bool has_ended = false;  ///< The model has ended it, and not the limit.
  std::size_t prompt_tokens = 0;
  Seconds prompt_time{};  ///< Until its first token.
  Seconds time{};         ///< From its first token to its last.

  /// A line for `--json`.
  std::string to_json(std::string_view prompt) const;
};

/// A language model on its device, which answers as the flags of `generate` or `chat` and its own files say.
class Speaker {
 public:
  /// Checks the flags, and opens the model. The weights go to the device with the first `reserve`.
  Speaker(const SpeakingOptions& options, bool is_chat, const TaskFactory& make_task);

  const data::Tokenizer& tokenizer() const { return model_.tokenizer; }
  const detail::ChatFormat& chat_format() const { return format_.value(); }
  std::int64_t longest_context() const { return model_.decoder.options().transformer.context; }

  /// Has the cache be at least this large. One that grows forgets what it held.
  void reserve(models::GeneratorSizes sizes);

  /// Adds at most so many tokens to each prompt. The first prompt's text goes to `show` as it comes, and all end when
  /// that returns false.
  std::vector<Answer> answer(std::span<const models::Tokens> prompts, std::int64_t tokens, std::uint64_t seed,
                             const std::function<bool(std::string_view)>& show);

  /// Tells of all answers since the last call, if standard error is a terminal.
  void tell_speed();

 private:
  struct Totals {
    std::size_t prompt_tokens = 0, tokens = 0, timed_tokens = 0;
    Answer::Seconds prompt_time{}, time{};
  };

  void add_to_totals(std::span<const Answer> answers);

  Device device_;
  LanguageModel model_;
  std::optional<detail::ChatFormat> format_;
  models::SamplingOptions sampling_;
  bool is_timed_;
  std::optional<detail::LoadedModel> weights_;
  std::optional<models::Generator> generator_;
  Totals totals_;
};

/// Writes to standard output at once, with a terminal's control characters spelt out. Throws if the reader has gone.
void print_now(std::string_view text);

}  // namespace troupe::cli
