#include <fmt/ranges.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>
#include <ranges>

#include "tests/core/fixtures.hpp"
#include "tests/library/fixtures.hpp"
#include "tests/metrics/given_outputs.hpp"
#include "tests/system/harness/process.hpp"
#include "troupe/train/detail/traced_task.hpp"
#include "troupe/train/detail/tracer.hpp"

namespace troupe::testing {
namespace {

using nlohmann::json;
using ::testing::ElementsAre;

const std::vector<std::string> cases{"tagging", "binary", "regression", "text", "translation", "speech"};

NamedTensors scores_of(const std::string& name) { return with_prefix(reference("metrics"), name + ".scores."); }

std::string job_without_metrics(const std::string& name, int micro_batch = 8) {
  return fmt::format(
      "data.case = '{}'\ndata.path = '{}'\ntrain = {{steps = 1, batch = 29, micro_batch = {}}}\n"
      "optimizer.lr = 0.0\n",
      name, absolute(in_checkout("tests/reference/metrics.safetensors")).string(), micro_batch);
}

/// With every metric that the case has a score for.
std::string job_of(const std::string& name, int micro_batch) {
  const NamedTensors scores = scores_of(name);
  return job_without_metrics(name, micro_batch) + fmt::format("eval.metrics = {}\n", std::views::keys(scores));
}

/// Like the log's eval event.
json evaluated(Trainer& trainer) {
  const Tally tally = trainer.tally();
  json event = trainer.workload().report(tally);
  for (const auto& [name, rows] : trainer.workload().tables(tally)) event[name] = rows;
  return event;
}

void expect_as_torchmetrics(const json& event, const std::string& name) {
  ASSERT_GE(scores_of(name).size(), 3);
  for (const auto& [metric, expected] : scores_of(name)) {
    SCOPED_TRACE(fmt::format("{} {}", name, metric));
    ASSERT_TRUE(event.contains(metric));
    if (expected.type().shape.empty()) {
      const double score = expected.values<float>()[0];
      EXPECT_NEAR(event[metric].get<double>(), score, 2e-6 * score);
      continue;
    }
    const auto rows = event[metric].get<CountTable>();
    std::vector<std::int32_t> counts;
    for (const auto& row : rows) counts.insert(counts.end(), row.begin(), row.end());
    EXPECT_EQ(HostTensor(counts, {std::ssize(rows), std::ssize(rows.front())}), expected);
  }
}

class Metrics : public OnDevice {};

// With 1 and with 8, some micro-batches are all padding.
TEST_P(Metrics, MatchTorchmetricsHoweverRaggedRowsAreCut) {
  const PlannedWith options({.poison = true});
  for (const std::string& name : cases) {
    for (const int micro_batch : {1, 8, 29}) {
      Trainer trainer(given_outputs, job_of(name, micro_batch), device());
      expect_as_torchmetrics(evaluated(trainer), name);
    }
  }
}

TEST_P(Metrics, MatchTorchmetricsWithMorePadding) {
  for (const std::string& name : cases) {
    Trainer trainer(given_outputs, job_of(name, 29) + "data.more_padding = 5", device());
    expect_as_torchmetrics(evaluated(trainer), name);
  }
}

TEST_P(Metrics, MatchTorchmetricsWhenTheHeadRunsInChunks) {
  const PlannedWith options({.poison = true, .most_logits = std::int64_t{7} * 16});
  for (const char* const name : {"tagging", "text"}) {
    Trainer trainer(given_outputs, job_of(name, 10), device());
    expect_as_torchmetrics(evaluated(trainer), name);
  }
}

TEST_P(Metrics, MatchTorchmetricsInTheLogAndInEvalWithOneWorkerAndWithThree) {
  const test::ScratchFolder folder;
  const auto run = [&](const test::Words& arguments, const char* workers) {
    using test::operator+;
    const test::Words program{test::program_folder() / "given-outputs"};
    test::Process process(program + arguments + test::Words{"--device", GetParam(), "--workers", workers},
                          folder.path() / "output.txt");
    EXPECT_EQ(process.wait(), 0) << process.output();
    return process.output();
  };
  for (const std::string& name : cases) {
    const auto job = folder.write(name + ".toml", job_of(name, 4));
    for (const char* const workers : {"1", "3"}) {
      const auto out = folder.path() / (name + workers);
      run({"train", job, "--out", out}, workers);
      const std::string log = test::read_file(out / "log.jsonl");
      const std::size_t line = log.find(R"({"event":"eval")");
      ASSERT_NE(line, log.npos) << log;
      EXPECT_THAT(log, ::testing::HasSubstr(fmt::format(R"("samples":29,"workers":{})", workers)));
      expect_as_torchmetrics(json::parse(log.substr(line, log.find('\n', line) - line)), name);
    }
    expect_as_torchmetrics(json::parse(run({"eval", folder.path() / (name + "1"), "--json"}, "3")), name);
  }
}

struct Gain : nn::Module {
  nn::Parameter gain{*this, "gain", {}, nn::Init::constant(1)};
};

/// The rows of logits[rows, classes] are the inputs.
TaskFactory classifying(const HostTensor& logits, const std::vector<std::int32_t>& targets,
                        const std::vector<Metric>& metrics = {}) {
  std::vector<std::int64_t> indices(targets.size());
  std::iota(indices.begin(), indices.end(), 0);
  const auto rows = rows_of(logits, {targets, {std::ssize(targets)}}, indices);
  const auto forward = [](const Gain& net, const Batch& batch) {
    // An output of the user's own making, whose loss is not the cross-entropy.
    return Output{sum(batch.inputs * net.gain), sum(batch.targets >= 0), batch.inputs, batch.targets};
  };
  return [=](const Config& /*config*/) { return Task{Gain{}, {rows, rows}, forward, metrics}; };
}

const HostTensor four_rows(std::vector<float>{1, 1, 1, 1, 1, 1, 1, 1, 1, 0, NAN, 0}, {4, 3});

TEST_P(Metrics, BreakTiesAsArgmaxDoesAndCountNaNAsNoHit) {
  Trainer trainer(classifying(four_rows, {0, 1, 2, 0}),
                  "train.batch = 4\neval.metrics = ['accuracy', 'top1_accuracy', 'top2_accuracy', 'top9_accuracy']",
                  device());
  const auto scores = trainer.evaluate();
  EXPECT_EQ(scores.at("accuracy"), 0.25);
  EXPECT_EQ(scores.at("top1_accuracy"), 0.25);
  EXPECT_EQ(scores.at("top2_accuracy"), 0.75);
  EXPECT_EQ(scores.at("top9_accuracy"), 1);
}

TEST_P(Metrics, AreNaNWhereThereIsNothingButPadding) {
  Trainer trainer(classifying(HostTensor(std::vector<float>(8), {4, 2}), {-1, -1, -1, -1}),
                  "train.batch = 3\neval.metrics = ['accuracy', 'perplexity', 'f1', 'f1_binary', 'auroc']", device());
  for (const auto& [name, score] : trainer.evaluate()) EXPECT_EQ(fmt::format("{}", score), "nan") << name;
}

TEST_P(Metrics, OfOnesOwnKeepIntegersExactAndMayCountOnTheHost) {
  const Metric large{.name = "large",
                     .sums = [](const Output& out) { return std::vector{sum(out.targets) + (1 << 24)}; },
                     .value = [](std::span<const double> sums) { return sums[0]; }};
  const Metric odd{.name = "odd",
                   .sums = [](const Output& out) { return std::vector{out.predictions}; },
                   .on_host =
                       [](std::span<const HostTensor> values) {
                         const auto classes = values[0].values<std::int32_t>();
                         return std::vector<double>{1. * std::ranges::count(classes, 1), 1. * classes.size()};
                       }};
  Trainer trainer(classifying(four_rows, {0, 1, 2, 0}, {large, odd}), "train.batch = 3", device());
  const auto scores = trainer.evaluate();
  EXPECT_EQ(scores.at("large"), (2 << 24) + 3) << "two micro-batches";
  EXPECT_EQ(scores.at("odd"), 0.25);
}

TEST_P(Metrics, OfOnesOwnMayNotMakeMoreSumsOnTheHostThanAMessageHolds) {
  const Metric wide{.name = "wide",
                    .sums = [](const Output& out) { return std::vector{out.predictions}; },
                    .on_host = [](std::span<const HostTensor> /*values*/) { return std::vector<double>(4097); }};
  Trainer trainer(classifying(four_rows, {0, 1, 2, 0}, {wide}), "train.batch = 3", device());
  EXPECT_THAT([&] { trainer.tally(); }, refuses("at most 4096 sums from on_host"));
}

TROUPE_ON_EVERY_DEVICE(Metrics);

std::vector<std::string> names_of(const TaskFactory& make_task, const std::string& job) {
  const Config config = Config::parse(job);
  const auto workload = make_task(config).workload(config);
  std::vector<std::string> names;
  for (const Outline::Metric& metric : workload->outline().metrics) {
    names.push_back(metric.name + (metric.higher_is_better ? "+" : ""));
  }
  return names;
}

TEST(ChosenMetrics, FollowTheOutputUnlessTheyAreNamed) {
  const auto usual = [](const char* name) { return names_of(given_outputs, job_without_metrics(name)); };
  EXPECT_THAT(usual("tagging"), ElementsAre("loss", "accuracy+"));
  EXPECT_THAT(usual("regression"), ElementsAre("loss", "mae", "rmse", "r2+"));
  EXPECT_THAT(usual("text"), ElementsAre("loss", "accuracy+", "perplexity"));
  EXPECT_THAT(usual("speech"), ElementsAre("loss", "cer", "wer"));
}

TEST(ChosenMetrics, ThatDoNotSuitTheOutputAreRefusedBeforeAnythingRuns) {
  const auto with = [](const char* name, const std::string& metric) {
    return [=] { names_of(given_outputs, job_without_metrics(name) + "eval.metrics = ['" + metric + "']"); };
  };
  EXPECT_THAT(with("regression", "accuracy"), refuses("names among loss, mae, rmse, r2, which suit"));
  EXPECT_THAT(with("tagging", "mae"), refuses("mae needs a predicted number for each target"));
  EXPECT_THAT(with("tagging", "cer"), refuses("cer needs sequences of tokens"));
  EXPECT_THAT(with("tagging", "f1_binary"), refuses("f1_binary needs logits of two classes"));
  EXPECT_THAT(with("tagging", "top0_accuracy"), refuses("is unknown"));
  EXPECT_THAT(with("tagging", "perplexety"), refuses("did you mean perplexity?"));
  EXPECT_THAT(with("translation", "accuracy"), refuses("accuracy needs a predicted class for each target"));
  EXPECT_THAT(with("speech", "perplexity"), refuses("perplexity needs logits for each target"));

  const auto language_model = [](const std::string& metric) {
    return [=] {
      names_of(jobs::builtin_task,
               "model = {kind = 'gpt2', layers = 1, vocab = 50257}\ndata.kind = 'random'\neval.metrics = " + metric);
    };
  };
  EXPECT_THAT(language_model("['wer']"), refuses("wer needs sequences of tokens with a separator"));
  EXPECT_THAT(language_model("['confusion_matrix']"), refuses("but confusion_matrix keeps 2525766049"));
}

TEST(ChosenMetrics, OfOnesOwnAreCheckedBeforeAnythingRuns) {
  const auto with = [](const Metric& metric) {
    return [=] { names_of(classifying(four_rows, {0, 1, 2, 0}, {metric}), ""); };
  };
  const auto two = [](const Output& out) { return std::vector{out.loss, out.count}; };
  EXPECT_THAT(with({.name = "My metric", .sums = two}), refuses("small letters"));
  for (const char* const name : {"f1", "top3_accuracy", "step"}) {
    EXPECT_THAT(with({.name = name, .sums = two}), refuses("neither another metric nor the log"));
  }
  EXPECT_THAT(with({.name = "own"}), refuses("a function for its sums"));
  EXPECT_THAT(with({.name = "own", .sums = [](const Output& out) { return std::vector{out.loss}; }}),
              refuses("two sums to divide"));
  EXPECT_THAT(with({.name = "own", .sums = [](const Output& out) { return std::vector{out.targets}; }}),
              refuses("do not depend on its size"));
}

TEST(LanguageModels, AreEvaluatedByOnePassOverTheHeadThatHoldsAndCopiesNoLogits) {
  const auto evaluation = [](const std::string& metrics) {
    const Config config = Config::parse(
        "model = {kind = 'gpt2', layers = 1, width = 16, vocab = 8191}\ndata.kind = 'random'\n"
        "train = {batch = 4, micro_batch = 4}\neval.metrics = " +
        metrics);
    const Task task = jobs::builtin_task(config);
    return detail::Tracer(detail::TracedTask::of(task)->recipe(config), Job::read(config), Device::cpu()).evaluate(4);
  };
  constexpr std::int64_t chunk = std::int64_t{8192} * 64;  // An eighth of the logits.
  const PlannedWith options({.most_logits = chunk});
  std::map<std::string, int> readers;
  const detail::Program program = evaluation("['accuracy', 'perplexity', 'f1', 'cer']").program;
  for (const detail::Instruction& instruction : program.instructions) {
    for (const auto& operands : {instruction.inputs, instruction.outputs}) {
      const auto is_large = [&](const detail::Operand& operand) { return operand.view.size() > chunk / 2; };
      if (std::ranges::any_of(operands, is_large)) ++readers[instruction.op->name()];
    }
  }
  EXPECT_EQ(readers, (std::map<std::string, int>{{"matmul+bias", 8}, {"cross_entropy", 8}, {"argmax", 8}}));

  const auto arena = [](const detail::Program& made) {
    return lay_out(made, std::vector<std::size_t>(made.instructions.size()), true).bytes;
  };
  EXPECT_LT(arena(program), 2 * chunk * sizeof(float));
  EXPECT_LT(arena(evaluation("['top5_accuracy']").program), 3 * chunk * sizeof(float));
  EXPECT_EQ(evaluation("['accuracy', 'perplexity']").bytes, 6 * sizeof(float)) << "three sums and their counts";
}

TEST(LanguageModels, HaveErrorRatesOnTheTextThatTheirTokenizerDecodes) {
  const test::ScratchFolder folder;
  const auto text = folder.write("text.txt", "née à Noël");
  Trainer trainer(jobs::builtin_task,
                  fmt::format("model = {{kind = 'gpt2', layers = 1, width = 16, context = 12}}\ntrain.batch = 1\n"
                              "data = {{kind = 'text', path = '{}', valid = '{}'}}\neval.metrics = ['cer', 'wer']",
                              folder.write("train.txt", "some other text").string(), text.string()),
                  Device::cpu());
  const Tally tally = trainer.tally();
  EXPECT_EQ(tally.sums.at("cer")[1], 9) << "all characters but the first, of 12 bytes";
  EXPECT_EQ(tally.sums.at("wer")[1], 3);
}

}  // namespace
}  // namespace troupe::testing
