#include "troupe/jobs/detail/prompt_keys.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "troupe/core/detail/patterns.hpp"
#include "troupe/data/detail/chat/keys.hpp"
#include "troupe/jobs/detail/job_data.hpp"
#include "troupe/jobs/detail/prompting.hpp"

namespace troupe::detail {
namespace {

constexpr std::size_t most_eval_prompts = 16;
constexpr std::int64_t most_answer_tokens = 1024;

/// Of a prompt and of an answer, in bytes. It bounds a line of the log.
constexpr std::size_t longest_logged_text = 8192;

struct Questions {
  std::vector<models::Tokens> prompts;
  std::int64_t tokens = 0;   ///< The most of an answer.
  std::int64_t context = 0;  ///< The most of a prompt with its answer.
  data::Tokenizer tokenizer;
  models::Tokens stop;
  bool is_chat = false;
};

/// Each call reads a little of the prompts, or adds one token to each answer, so that a worker stays responsive.
class GreedyAnswers {
 public:
  GreedyAnswers(const Questions& questions, const models::Decoder& model, const Inference& weights)
      : questions_(questions),
        generator_(model, weights, {std::ssize(questions.prompts), questions.context}),
        texts_(questions.prompts.size()),
        answers_(texts_.size()),
        open_(texts_.size(), true) {
    for (const models::Tokens& prompt : questions.prompts) {
      streams_.emplace_back(questions.tokenizer, questions.is_chat ? std::span<const std::int32_t>() : prompt);
    }
  }

  std::optional<std::vector<std::string>> advance() {
    const bool has_read_all = read_on();
    const std::span<float> logits = generator_.next_logits(texts_);
    if (!has_read_all) return {};
    const std::size_t vocabulary = logits.size() / texts_.size();
    for (std::size_t row = 0; row < texts_.size(); ++row) {
      // Not `sample`, which would end a job whose logits have overflowed.
      const std::span<float> own = logits.subspan(row * vocabulary, vocabulary);
      if (open_[row]) add(row, static_cast<std::int32_t>(std::ranges::max_element(own) - own.begin()));
    }
    if (std::ranges::count(open_, true) > 0) return {};
    return answers_;
  }

 private:
  /// Returns whether the texts now have their whole prompts.
  bool read_on() {
    constexpr std::size_t piece = 65;  // A chunk of the generator's, and the token that it holds back.
    bool has_read_all = true;
    for (std::size_t row = 0; row < texts_.size(); ++row) {
      const models::Tokens& prompt = questions_.prompts[row];
      const std::size_t length = std::min(prompt.size(), texts_[row].size() + piece);
      if (length > texts_[row].size()) texts_[row].assign(prompt.begin(), prompt.begin() + length);
      has_read_all = has_read_all && length == prompt.size();
    }
    return has_read_all;
  }

  void add(std::size_t row, std::int32_t token) {
    models::Tokens& text = texts_[row];
    const bool stops = std::ranges::count(questions_.stop, token) > 0;
    if (!stops) answers_[row] += streams_[row].add(text.emplace_back(token));
    const std::int64_t most = std::min(questions_.context, std::ssize(questions_.prompts[row]) + questions_.tokens);
    open_[row] = !stops && std::ssize(text) < most && answers_[row].size() < longest_logged_text;
    if (!open_[row]) answers_[row] += streams_[row].finish();
  }

  Questions questions_;
  models::Generator generator_;
  std::vector<models::Tokens> texts_;
  std::vector<data::TextStream> streams_;
  std::vector<std::string> answers_;
  std::vector<bool> open_;
};

/// Without a tokenizer, as in a plan that reads no data, each byte counts as a token.
Questions questions_of(std::span<const std::string> texts, const data::Preparation* preparation,
                       const PublishedFiles& files) {
  const ChatFormat* const format = preparation != nullptr ? chat_format_of(*preparation) : nullptr;
  Questions questions{.is_chat = format != nullptr};
  if (preparation != nullptr && preparation->tokenizer() != nullptr) questions.tokenizer = *preparation->tokenizer();
  questions.stop = stop_tokens(files, questions.tokenizer, format);
  for (const std::string& text : texts) {
    questions.prompts.push_back(format != nullptr ? tokens_to_answer(*format, text)
                                                  : tokens_to_continue(questions.tokenizer, text));
  }
  return questions;
}

}  // namespace

EvalPrompts read_eval_prompts(const Config& config, const StartingPoint& start, const models::Decoder& model,
                              const data::Splits& data) {
  constexpr std::string_view key = "eval.prompts";
  constexpr std::string_view tokens_key = "eval.prompt_tokens";
  const std::vector<std::string> texts = read_words(config, key);
  if (!config.find<std::int64_t>(tokens_key) && texts.empty()) return {};
  const auto tokens = config.get<std::int64_t>(tokens_key, 64);
  config.require(tokens >= 1 && tokens <= most_answer_tokens, tokens_key,
                 fmt::format("a number from 1 to {}", most_answer_tokens));
  if (texts.empty() || !data.train) return {};

  const auto is_fit = [](const std::string& text) { return !text.empty() && text.size() <= longest_logged_text; };
  config.require(texts.size() <= most_eval_prompts && std::ranges::all_of(texts, is_fit), key,
                 fmt::format("at most {} texts of 1 to {} bytes", most_eval_prompts, longest_logged_text));
  const bool lacks_data = is_planned(config) && !data.preparation;
  config.require(lacks_data || (data.valid && data.valid->size() > 0), key,
                 "no value without data.valid, since prompts are answered at each evaluation");

  const PublishedFiles files = lacks_data ? PublishedFiles() : published_files(config, start.source());
  Questions questions = questions_of(texts, data.preparation.get(), files);
  const models::DecoderOptions& options = model.options();
  const std::int64_t context = options.transformer.context;
  for (std::size_t i = 0; i < texts.size(); ++i) {
    const std::int64_t length = std::ssize(questions.prompts[i]);
    config.require(lacks_data || (length > 0 && length < context), key,
                   fmt::format("prompts that leave room to answer in model.context, which is {}; number {} takes {} "
                               "tokens",
                               context, i + 1, length));
    questions.context = std::max(questions.context, std::min(context, length + tokens));
  }
  questions.tokens = tokens;

  const auto begin = [questions, model](const Inference& weights) {
    return std::bind_front(&GreedyAnswers::advance, std::make_shared<GreedyAnswers>(questions, model, weights));
  };
  return {texts, begin, cache_values(options, std::ssize(texts), questions.context),
          answering_arena(options, std::ssize(texts), questions.context)};
}

}  // namespace troupe::detail
