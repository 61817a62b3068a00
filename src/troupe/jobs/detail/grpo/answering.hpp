#pragma once

#include "troupe/data/tokenizer.hpp"
#include "troupe/jobs/detail/grpo/rewards.hpp"
#include "troupe/models/generator.hpp"
#include "troupe/rl/detail/guarded_thread.hpp"
#include "troupe/train/detail/collector.hpp"

namespace troupe::detail {

/// How a job's model answers prompts, and how that is judged.
struct Answering {
  models::Decoder model;
  data::Tokenizer tokenizer;
  models::Tokens stop;
  std::int64_t answer_tokens = 0;
  Rewards rewards;
  std::chrono::milliseconds timeout{};  ///< For the reward of one answer.

  /// Throws an InputError unless each prompt leaves room for an answer that can be judged.
  void check(std::span<const Prompt> prompts) const;
};

/// Has a replica's weights answer prompts, and rewards the answers.
class Answerer {
 public:
  struct Scored {
    models::Tokens tokens;    ///< Of the prompt and the answer, with any token that ends it.
    std::int64_t length = 0;  ///< Of the answer.
    double reward = 0;
  };

  /// For up to `rows` prompts of up to `longest` tokens at once. The first two must outlive it.
  Answerer(const Answering& answering, const Collector::Setting& setting, std::int64_t rows, std::int64_t longest);

  /// The draws follow from `key`, and from `first_row` plus each prompt's place here.
  std::vector<Scored> answer(std::span<const Prompt* const> prompts, float temperature, std::uint64_t key,
                             std::int64_t first_row);

 private:
  std::vector<double> rewards_of(std::span<const Prompt* const> prompts, std::vector<rl::Answer> answers);

  const Answering& answering_;
  const Collector::Setting& setting_;
  models::Generator generator_;
  GuardedThread thread_;
};

}  // namespace troupe::detail
