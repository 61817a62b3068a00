// Group relative policy optimization (Shao et al., 2024). The model answers each prompt several times, and an answer's
// advantage is how far its reward stands out from its group's. Answers are learnt from once, by the weights that gave
// them, so the ratio of probabilities is 1 and needs no clipping. Each token of a step has the same weight, as in DAPO
// (Yu et al., 2025).
//
// A sample is a prompt's group. Its input is the tokens of each answer behind the prompt's, and its target a Judgement
// of each.

#include "troupe/jobs/detail/grpo/grpo.hpp"

#include <fmt/format.h>

#include <cmath>

#include "troupe/core/detail/duration.hpp"
#include "troupe/core/detail/hash.hpp"
#include "troupe/core/detail/keys.hpp"
#include "troupe/data/detail/chat/chat_format.hpp"
#include "troupe/data/detail/chat/keys.hpp"
#include "troupe/data/detail/chat/prompts.hpp"
#include "troupe/graph/autodiff.hpp"
#include "troupe/graph/detail/trace.hpp"
#include "troupe/jobs/detail/grpo/answering.hpp"
#include "troupe/jobs/detail/prompting.hpp"
#include "troupe/nn/detail/reference.hpp"
#include "troupe/ops/creation.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/indexing.hpp"
#include "troupe/ops/reduction.hpp"
#include "troupe/ops/shaping.hpp"
#include "troupe/train/detail/traced_task.hpp"

namespace troupe::detail {
namespace {

struct Judgement {
  float advantage, reward, prompt_length, answer_length;
};

struct Grpo : Answering {
  std::int64_t group = 0;
  double temperature = 1;
  double kl_weight = 0;

  Output loss(const Batch& batch) const {
    const WithoutDropout as_sampled;
    const Tensor tokens = flatten(batch.inputs, 0, 1);
    const std::vector<Tensor> judgement = split(flatten(batch.targets, 0, 1), {1, 1, 1, 1}, 1);
    const auto& [advantage, reward, prompt_length, answer_length] =
        std::tie(judgement[0], judgement[1], judgement[2], judgement[3]);

    const Tensor number = arange(answer_tokens, {tokens.device(), DType::i32});
    const Tensor places = cast(prompt_length, DType::i32) + number;
    const Tensor targets = where(number < answer_length, gather(tokens, 1, places), -1);
    const auto surprise_at_targets = [&] {
      const Tensor logits = model.logits(model.states(tokens, {.places = places - 1}));
      return cross_entropy(temperature == 1 ? logits : logits / temperature, targets);
    };
    const auto mean_by_answer = [&](const Tensor& values) { return sum(values, {1}, true) / answer_length; };

    const Tensor reference = kl_weight == 0 ? Tensor() : [&] {
      const AsReference as_at_the_start;
      return detach(surprise_at_targets());
    }();
    const Tensor surprise = surprise_at_targets();  // Minus the log-probability, and 0 behind an answer's end.
    Output output{.loss = sum(advantage * surprise),
                  .count = sum(answer_length),
                  .figures = {{"return", reward},
                              {"answer_length", answer_length},
                              {"entropy", mean_by_answer(surprise)},
                              {"informative", advantage != 0}}};
    if (kl_weight == 0) return output;
    const Tensor log_ratio = surprise - reference;
    const Tensor kl = expm1(log_ratio) - log_ratio;
    output.loss = output.loss + (kl_weight * sum(kl));
    output.figures.emplace_back("kl", mean_by_answer(kl));
    return output;
  }
};

/// Rewards less their mean, over their standard deviation. Equal rewards give zeros.
std::vector<double> advantages_in(std::span<const Answerer::Scored> group) {
  const auto count = static_cast<double>(group.size());
  double above_first = 0;
  for (const Answerer::Scored& each : group) above_first += each.reward - group[0].reward;
  std::vector<double> advantages;
  double squares = 0;
  for (const Answerer::Scored& each : group)
    squares += std::pow(advantages.emplace_back(each.reward - group[0].reward - (above_first / count)), 2);
  for (double& advantage : advantages) advantage /= std::sqrt(squares / (count - 1)) + 1e-4;
  return advantages;
}

const Prompts& prompts_in(const std::shared_ptr<const data::Dataset>& samples) {
  return dynamic_cast<const Prompts&>(*samples);
}

class GroupCollector final : public Collector {
 public:
  GroupCollector(Grpo grpo, std::int64_t row_length, Setting setting)
      : grpo_(std::move(grpo)), row_length_(row_length), setting_(std::move(setting)) {
    if (setting_.data.valid) grpo_.check(prompts_in(setting_.data.valid).all());  // They may be others than the job's.
  }

  void make_samples(Step step, Range places, std::span<std::byte> inputs, std::span<std::byte> targets) override {
    const Prompts& prompts = prompts_in(setting_.data.train);
    std::vector<const Prompt*> asked;
    for (std::int64_t place = places.begin; place < places.end; ++place)
      asked.insert(asked.end(), grpo_.group, &prompts.all()[setting_.timeline.sample(step, place)]);
    if (!sampler_) sampler_.emplace(grpo_, setting_, setting_.micro_batch * grpo_.group, prompts.longest());
    const std::vector<Answerer::Scored> answers =
        sampler_->answer(asked, static_cast<float>(grpo_.temperature),
                         derive(derive(setting_.seed, "answers"), step.number), places.begin * grpo_.group);

    auto* const tokens = reinterpret_cast<std::int32_t*>(inputs.data());
    auto* const judgements = reinterpret_cast<Judgement*>(targets.data());
    std::fill_n(tokens, answers.size() * row_length_, 0);
    for (std::size_t row = 0; row < answers.size();) {
      for (const double advantage : advantages_in(std::span(answers).subspan(row, grpo_.group))) {
        const auto& [text, length, reward] = answers[row];
        std::ranges::copy(text, tokens + (row * row_length_));
        judgements[row++] = {static_cast<float>(advantage), static_cast<float>(reward),
                             static_cast<float>(std::ssize(text) - length), static_cast<float>(length)};
      }
    }
  }

  /// By the likeliest token each time.
  Tally evaluate(Range samples) override {
    const Prompts& prompts = prompts_in(setting_.data.valid);
    std::vector<const Prompt*> asked;
    for (const Prompt& prompt : prompts.all().subspan(samples.begin, samples.size())) asked.push_back(&prompt);
    if (!evaluator_) evaluator_.emplace(grpo_, setting_, setting_.micro_batch, prompts.longest());
    double rewards = 0;
    double lengths = 0;
    for (const Answerer::Scored& answer : evaluator_->answer(asked, 0, 0, 0)) {
      rewards += answer.reward;
      lengths += static_cast<double>(answer.length);
    }
    return {samples.size(), {{"return", {rewards}}, {"answer_length", {lengths}}}};
  }

 private:
  Grpo grpo_;
  std::int64_t row_length_;
  Setting setting_;
  std::optional<Answerer> sampler_;
  std::optional<Answerer> evaluator_;
};

Grpo read_grpo(const Config& config, const StartingPoint& start, const models::Decoder& model, const ChatFormat& format,
               const rl::Reward& own) {
  config.choice("rl.algorithm", {"grpo"}, "grpo");
  const std::int64_t answer_tokens =
      read_size(config, "rl.answer_tokens", std::min<std::int64_t>(256, (model.options().transformer.context + 1) / 2));
  const PublishedFiles files = published_files(config, start.source());
  const Grpo grpo{
      {model, format.tokenizer(), stop_tokens(files, format.tokenizer(), &format), answer_tokens,
       read_rewards(config, answer_tokens, own), read_duration(config, "rl.timeout", std::chrono::minutes(1))},
      config.get("rl.group", 8),
      config.get("rl.temperature", 1.0),
      read_kl_weight(config)};
  config.require(grpo.group >= 2 && grpo.group <= 1024, "rl.group", "from 2 to 1024 answers to a prompt");
  config.require(grpo.temperature >= 0.01 && grpo.temperature <= 100, "rl.temperature", "a number from 0.01 to 100");
  config.require(config.find<double>("lora.dropout").value_or(0) == 0 || config.holds<std::string>("lora.from"),
                 "lora.dropout", "0, since GRPO uses no dropout");
  return grpo;
}

}  // namespace

double read_kl_weight(const Config& config) { return read_non_negative(config, "rl.kl_weight", 0); }

Task grpo_task(const Config& config, const StartingPoint& start, const models::Decoder& model, const data::Splits& data,
               const rl::Reward& own) {
  const Grpo grpo = read_grpo(config, start, model, *chat_format_of(*data.preparation), own);
  std::int64_t longest = 0;
  for (const auto& side : {data.train, data.valid}) {
    if (!side) continue;
    grpo.check(prompts_in(side).all());
    longest = std::max(longest, prompts_in(side).longest());
  }
  const models::DecoderOptions& options = model.options();
  const std::int64_t row_length =
      std::min((std::max<std::int64_t>(longest, 1) + grpo.answer_tokens + 7) / 8 * 8, options.transformer.context);

  const auto make = [=](const Collector::Setting& setting) {
    return std::make_unique<GroupCollector>(grpo, row_length, setting);
  };
  const auto needs = [=, group = grpo.group](const Job& job) {
    const std::int64_t rows = job.train.micro_batch.value() * (group + 1);
    const std::size_t logits = rows * options.transformer.vocabulary * sizeof(float);
    return Collection::Needs{
        .device = (cache_values(options, rows, row_length) * size_of(job.train.precision)) + logits,
        .arena = answering_arena(options, rows, row_length) + (2 * logits)};
  };
  const Task task(model, data,
                  [grpo](const models::Decoder& /*model*/, const Batch& batch) { return grpo.loss(batch); });
  return TracedTask::with_collection(task, {.make = make,
                                            .input = {DType::i32, {grpo.group, row_length}},
                                            .target = {DType::f32, {grpo.group, sizeof(Judgement) / sizeof(float)}},
                                            .metrics = {{"return", true}, {"answer_length", false}},
                                            .held_out = "held-out prompts",
                                            .most_sharded = Job::Strategy::central,
                                            .needs = needs});
}

}  // namespace troupe::detail
