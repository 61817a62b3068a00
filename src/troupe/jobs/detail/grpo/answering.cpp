#include "troupe/jobs/detail/grpo/answering.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "troupe/core/detail/hash.hpp"
#include "troupe/data/detail/chat/prompts.hpp"
#include "troupe/train/acting.hpp"

namespace troupe::detail {

void Answering::check(std::span<const Prompt> prompts) const {
  const std::int64_t context = model.options().transformer.context;
  for (const Prompt& prompt : prompts) {
    rewards.check(prompt);
    if (std::ssize(prompt.tokens) + answer_tokens <= context) continue;
    throw InputError(
        fmt::format("{}: the prompt takes {} tokens and rl.answer_tokens is {}, but model.context is only {}",
                    prompt.place, prompt.tokens.size(), answer_tokens, context));
  }
}

Answerer::Answerer(const Answering& answering, const Collector::Setting& setting, std::int64_t rows,
                   std::int64_t longest)
    : answering_(answering),
      setting_(setting),
      generator_(answering.model, setting.weights, {rows, longest + answering.answer_tokens}),
      thread_(answering.timeout, setting.progress) {}

std::vector<Answerer::Scored> Answerer::answer(std::span<const Prompt* const> prompts, float temperature,
                                               std::uint64_t key, std::int64_t first_row) {
  std::vector<models::Tokens> texts;
  std::vector<rl::Answer> answers;
  for (const Prompt* const prompt : prompts) {
    texts.push_back(prompt->tokens);
    answers.push_back({.expected = prompt->expected, .record = prompt->record});
  }
  std::vector streams(prompts.size(), data::TextStream(answering_.tokenizer));
  generator_.forget();
  for (std::int64_t made = 0; made < answering_.answer_tokens && !std::ranges::all_of(answers, &rl::Answer::finished);
       ++made) {
    const models::Tokens next = generator_.draw_next(texts, temperature, derive(key, made), first_row);
    for (std::size_t row = 0; row < prompts.size(); ++row) {
      rl::Answer& answer = answers[row];
      if (answer.finished) continue;
      if (next[row] < 0)
        throw ExperienceError(prompts[row]->place + ": the model's logits for this prompt are not finite");
      texts[row].push_back(next[row]);
      ++answer.tokens;
      answer.finished = std::ranges::count(answering_.stop, next[row]) > 0;
      if (!answer.finished) answer.text += streams[row].add(next[row]);
    }
    setting_.may_break_off();
  }

  std::vector<Scored> scored;
  for (std::size_t row = 0; row < prompts.size(); ++row) {
    answers[row].text += streams[row].finish();
    scored.push_back({std::move(texts[row]), answers[row].tokens});
  }
  for (std::size_t row = 0; const double reward : rewards_of(prompts, std::move(answers)))
    scored[row++].reward = reward;
  return scored;
}

std::vector<double> Answerer::rewards_of(std::span<const Prompt* const> prompts, std::vector<rl::Answer> answers) {
  const auto asked = std::make_shared<const std::vector<rl::Answer>>(std::move(answers));
  const auto rewards = std::make_shared<std::vector<double>>(asked->size());
  const auto failure =
      thread_.for_each(std::ssize(*asked), [asked, rewards, total = answering_.rewards.total](std::int64_t i) {
        const double reward = (*rewards)[i] = total((*asked)[i]);
        if (!std::isfinite(static_cast<float>(reward))) throw Error(fmt::format("it is {}", reward));
      });
  if (!failure) return *rewards;
  throw ExperienceError(fmt::format("{}: the reward for the answer {:.200?} {}", prompts[failure->index]->place,
                                    (*asked)[failure->index].text, failure->what));
}

}  // namespace troupe::detail
