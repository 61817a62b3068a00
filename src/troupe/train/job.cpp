#include "troupe/train/job.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <limits>

#include "troupe/core/detail/duration.hpp"
#include "troupe/core/detail/edition.hpp"

namespace troupe {
namespace {

using detail::a_duration;
using detail::read_duration;
using Duration = Job::Duration;

constexpr std::int64_t largest_int = std::numeric_limits<int>::max();

std::int64_t read_count(const Config& config, std::string_view key, std::int64_t most,
                        std::optional<std::int64_t> fallback = {}) {
  const auto count = fallback ? config.get(key, *fallback) : config.get<std::int64_t>(key);
  config.require(count >= 1, key, "at least 1");
  config.require(count <= most, key, fmt::format("at most {}", most));
  return count;
}

std::optional<std::int64_t> find_count(const Config& config, std::string_view key, std::int64_t most) {
  return config.find<std::int64_t>(key) ? std::optional(read_count(config, key, most)) : std::nullopt;
}

DType float_type(std::string_view precision) { return precision == "f32" ? DType::f32 : DType::bf16; }

constexpr std::array<std::string_view, 5> strategy_names{"auto", "allreduce", "sharded", "central", "fully_sharded"};

Job::Sharding read_sharding(const Config& config) {
  const std::string name = config.choice("train.strategy", {strategy_names.begin(), strategy_names.end()}, "auto");
  const std::optional<int> copies = config.find<int>("train.copies");
  config.require(!copies || copies == 1 || copies == 2, "train.copies", "1 or 2");
  return {static_cast<Job::Strategy>(std::ranges::find(strategy_names, name) - strategy_names.begin()),
          copies.value_or(0)};
}

Job::Train read_train(const Config& config) {
  Job::Train train;
  train.epochs = read_count(config, "train.epochs", Job::most_steps, train.epochs);
  train.steps = find_count(config, "train.steps", Job::most_steps);
  train.micro_batch = find_count(config, "train.micro_batch", largest_int);
  train.batch = read_count(config, "train.batch", largest_int);
  config.require(train.micro_batch.value_or(1) <= train.batch, "train.micro_batch",
                 fmt::format("at most train.batch, which is {}", train.batch));
  train.drop_last = config.find<bool>("train.drop_last").value_or(false);
  const std::string precision = config.choice("train.precision", {"f32", "bf16", "fp8"}, "f32");
  train.precision = float_type(precision);
  train.fp8 = precision == "fp8";
  train.sharding = read_sharding(config);
  train.may_recompute = !config.entries().contains("train.gradient_checkpointing");
  train.exact = config.get("train.exact", train.exact);
  config.require(!train.exact || train.micro_batch, "train.micro_batch",
                 "a number of samples: train.exact needs it, since it fixes the order of the sums");
  train.reduce_precision = float_type(config.choice("train.reduce_precision", {"f32", "bf16"}, "f32"));
  config.require(!train.exact || train.reduce_precision == DType::f32, "train.reduce_precision",
                 R"("f32" under train.exact, whose sums are never rounded)");
  train.clip = config.find<double>("train.clip");
  config.require(train.clip.value_or(1) > 0, "train.clip", "more than 0; leave it out for no clipping");
  train.max_skipped = static_cast<int>(read_count(config, "train.max_skipped", largest_int, train.max_skipped));
  return train;
}

std::optional<Job::Stopping> read_stopping(const Config& config) {
  const auto metric = config.find<std::string>("eval.stop_on");
  if (!metric) {
    for (const std::string_view key : {"eval.patience", "eval.min_delta"}) {
      config.require(!config.find<double>(key), key, "no value without eval.stop_on, the metric to watch");
    }
    return {};
  }
  Job::Stopping stopping{*metric};
  stopping.patience = read_count(config, "eval.patience", largest_int, stopping.patience);
  stopping.min_delta = config.get("eval.min_delta", stopping.min_delta);
  config.require(stopping.min_delta >= 0, "eval.min_delta", "at least 0");
  return stopping;
}

Job::Eval read_eval(const Config& config, int edition) {
  Job::Eval eval{.stopping = read_stopping(config)};
  if (constexpr std::string_view key = "eval.every"; config.holds<double>(key)) {
    eval.every = read_count(config, key, Job::most_steps);
  } else {
    const auto every = config.get<std::string>(key, edition == 1 ? "epoch" : "auto");
    config.require(every == "auto" || every == "epoch", key, R"("auto", "epoch" or a number of steps)");
    // Early stopping needs enough of them to run out of patience well before the end.
    if (every == "auto")
      eval.at_least = std::max<std::int64_t>(5, eval.stopping ? 2 * (eval.stopping->patience + 1) : 0);
  }
  return eval;
}

Job::Checkpoint read_checkpoint(const Config& config) {
  Job::Checkpoint checkpoint;
  if (constexpr std::string_view key = "checkpoint.every"; config.holds<double>(key)) {
    checkpoint.every = read_count(config, key, Job::most_steps);
  } else {
    checkpoint.every = read_duration(config, key, std::get<Duration>(checkpoint.every),
                                     fmt::format("a number of steps, or {}", a_duration));
  }
  checkpoint.keep = static_cast<int>(read_count(config, "checkpoint.keep", largest_int, checkpoint.keep));
  checkpoint.best = config.find<std::string>("checkpoint.best");
  if (const auto watched = config.find<std::string>("eval.stop_on")) {
    config.require(checkpoint.best.value_or(*watched) == *watched, "checkpoint.best",
                   fmt::format(R"("{}" or no value, since eval.stop_on decides which model is the best)", *watched));
    checkpoint.best = watched;
  }
  return checkpoint;
}

Job::Cluster read_cluster(const Config& config) {
  const Job::Cluster defaults;
  const auto read_deadline = [&](std::string_view key, Duration fallback) {
    const Duration deadline = read_duration(config, key, fallback);
    config.require(deadline >= Duration(100), key, R"(at least "100ms", or healthy members are dropped)");
    return deadline;
  };
  return {.dead_after = read_deadline("cluster.dead_after", defaults.dead_after),
          .stuck_after = read_deadline("cluster.stuck_after", defaults.stuck_after),
          .patience = read_duration(config, "cluster.patience", defaults.patience),
          .balance = config.get("cluster.balance", defaults.balance)};
}

}  // namespace

std::string_view name_of(Job::Strategy strategy) { return strategy_names.at(static_cast<std::size_t>(strategy)); }

Job Job::read(const Config& config) {
  const auto seed = config.get<std::int64_t>("seed", 0);
  config.require(seed >= 0, "seed", "at least 0");
  const auto edition = static_cast<int>(read_count(config, "edition", detail::latest_edition, detail::latest_edition));
  return {.seed = static_cast<std::uint64_t>(seed),
          .edition = edition,
          .train = read_train(config),
          .eval = read_eval(config, edition),
          .checkpoint = read_checkpoint(config),
          .cluster = read_cluster(config)};
}

}  // namespace troupe
