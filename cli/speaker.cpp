#include "cli/speaker.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "troupe/core/detail/terminal.hpp"
#include "troupe/core/error.hpp"
#include "troupe/jobs/detail/prompting.hpp"
#include "troupe/train/detail/forward_pass.hpp"

namespace troupe::cli {
namespace {

/// Thrown through the generator, to end its answers early.
struct AnswersCutOff : std::exception {};

/// Also checks the other flags that need no model, before one is downloaded.
Device checked_device(const SpeakingOptions& options) {
  const auto expect = [](std::string_view flag, std::optional<double> value, auto holds, std::string_view expected) {
    if (!value || (std::isfinite(*value) && holds(*value))) return;
    throw InputError(fmt::format("{} is {}, expected {}", flag, *value, expected));
  };
  expect("--temperature", options.temperature, [](double x) { return x >= 0; }, "0 or more");
  expect("--top-p", options.top_p, [](double x) { return x > 0 && x <= 1; }, "more than 0 and at most 1");
  expect("--min-p", options.min_p, [](double x) { return x >= 0 && x <= 1; }, "0 to 1");
  expect("--repetition-penalty", options.repetition_penalty, [](double x) { return x > 0; }, "more than 0");
  return describe(Device::parse(options.device)).device;
}

models::SamplingOptions sampling_of(const SpeakingOptions& options, const detail::PublishedFiles& files) {
  const models::SamplingOptions own =
      detail::published_sampling(files, options.top_k || options.top_p || options.min_p);
  return {.temperature = options.temperature.value_or(own.temperature),
          .top_k = options.top_k.value_or(own.top_k),
          .top_p = options.top_p.value_or(own.top_p),
          .min_p = options.min_p.value_or(own.min_p),
          .repetition_penalty = options.repetition_penalty.value_or(own.repetition_penalty)};
}

/// A text that is merely continued also stops at the end of a turn, if the model knows of turns.
models::Tokens stops_of_plain_text(const LanguageModel& model) try {
  const detail::ChatFormat format = model.chat_format();
  const bool knows_turns = model.trained_format || format.is_models_own();
  return detail::stop_tokens(model.files, model.tokenizer, knows_turns ? &format : nullptr);
} catch (const InputError&) {  // It needs no template, so one that cannot be run is no obstacle.
  return detail::stop_tokens(model.files, model.tokenizer, nullptr);
}

}  // namespace

std::string Answer::to_json(std::string_view prompt) const {
  const detail::OrderedJson line{{"prompt", prompt},
                                 {"text", text},
                                 {"tokens", tokens},
                                 {"finish_reason", has_ended ? "stop" : "length"},
                                 {"prompt_tokens", prompt_tokens},
                                 {"prompt_seconds", prompt_time.count()},
                                 {"seconds", time.count()},
                                 {"tokens_per_second", tokens.size() > 1 ? (tokens.size() - 1) / time.count() : 0.0}};
  return line.dump(-1, ' ', /*ensure_ascii=*/true, detail::Json::error_handler_t::replace) + "\n";
}

Speaker::Speaker(const SpeakingOptions& options, bool is_chat, const TaskFactory& make_task)
    : device_(checked_device(options)),
      model_(LanguageModel::open(options.model, make_task)),
      sampling_(sampling_of(options, model_.files)),
      is_timed_(options.json || isatty(STDERR_FILENO) != 0) {
  if (options.context > longest_context()) {
    throw InputError(fmt::format("--context is {}, and the model's is only {}", *options.context, longest_context()));
  }
  const bool prefers_bf16 = device_.kind != Device::Kind::cpu && model_.suits_bf16;
  if (options.precision.empty() ? prefers_bf16 : options.precision == "bf16") device_.default_float = DType::bf16;
  if (is_chat) format_ = model_.chat_format();
  if (options.ignore_stop) return;
  sampling_.stop = is_chat ? detail::stop_tokens(model_.files, tokenizer(), &*format_) : stops_of_plain_text(model_);
}

void Speaker::reserve(models::GeneratorSizes sizes) {
  if (generator_) {
    const models::GeneratorSizes now = generator_->sizes();
    if (sizes.rows <= now.rows && sizes.context <= now.context) return;
  }
  const models::Decoder& decoder = model_.decoder;
  if (!weights_) {
    const Tensor token = detail::placeholder(detail::slot::batch, 0, {DType::i32, {1, 1}}, device_);
    weights_.emplace(decoder, [&] { return decoder.logits(decoder.states(token, {.positions = token})); }, device_);
  }
  generator_.emplace(decoder, weights_->inference(), sizes);
  // Two tokens have both its steps compiled, which is then not counted as the time of a prompt.
  if (is_timed_) generator_->next_logits(std::array{models::Tokens(std::min<std::int64_t>(2, sizes.context))});
}

std::vector<Answer> Speaker::answer(std::span<const models::Tokens> prompts, std::int64_t tokens, std::uint64_t seed,
                                    const std::function<bool(std::string_view)>& show) {
  std::vector<Answer> answers;
  std::vector<data::TextStream> streams;
  for (const models::Tokens& prompt : prompts) {
    answers.push_back({.prompt_tokens = prompt.size()});
    // A message stands by itself, so it loses the space that some tokenizers put before a text.
    streams.emplace_back(tokenizer(), format_ ? std::span<const std::int32_t>() : prompt);
  }
  const auto add_text = [&](std::size_t row, const std::string& text) {
    answers[row].text += text;
    return row > 0 || show(text);
  };
  sampling_.tokens = tokens;
  sampling_.seed = seed;
  const auto start = std::chrono::steady_clock::now();
  const auto elapsed = [&] { return Answer::Seconds(std::chrono::steady_clock::now() - start); };
  bool is_cut_off = false;
  try {
    generator_.value().generate(prompts, sampling_, [&](std::size_t row, std::int32_t token) {
      Answer& answer = answers[row];
      const Answer::Seconds now = elapsed();
      if (answer.tokens.empty()) answer.prompt_time = now;
      answer.time = now - answer.prompt_time;
      answer.tokens.push_back(token);
      if (!add_text(row, streams[row].add(token))) throw AnswersCutOff();
    });
  } catch (const AnswersCutOff&) {
    is_cut_off = true;
  }
  for (std::size_t row = 0; row < answers.size(); ++row) {
    add_text(row, streams[row].finish());
    answers[row].has_ended = !is_cut_off && std::ssize(answers[row].tokens) < tokens;
  }
  add_to_totals(answers);
  return answers;
}

void Speaker::add_to_totals(std::span<const Answer> answers) {
  for (const Answer& answer : answers) {
    totals_.prompt_tokens += answer.prompt_tokens;
    totals_.tokens += answer.tokens.size();
    if (!answer.tokens.empty()) totals_.timed_tokens += answer.tokens.size() - 1;
  }
  totals_.prompt_time += std::ranges::max_element(answers, {}, &Answer::prompt_time)->prompt_time;
  totals_.time += std::ranges::max_element(answers, {}, &Answer::time)->time;
}

void Speaker::tell_speed() {
  const Totals totals = std::exchange(totals_, {});
  if (isatty(STDERR_FILENO) == 0 || totals.timed_tokens == 0) return;
  fmt::println(stderr, "[{} tokens at {:.1f} a second, after {:.2f} s for a prompt of {}]", totals.tokens,
               static_cast<double>(totals.timed_tokens) / totals.time.count(), totals.prompt_time.count(),
               totals.prompt_tokens);
}

void print_now(std::string_view text) {
  detail::TerminalOutput().print(text);
  if (std::fflush(stdout) != 0) throw Error("cannot write the output");
}

}  // namespace troupe::cli
