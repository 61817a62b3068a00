// The losses of the built-in models against those of tests/reference/heads.py.

#include "troupe/jobs/detail/heads.hpp"

#include <fmt/ranges.h>

#include <numeric>
#include <ranges>

#include "tests/library/fixtures.hpp"

namespace troupe::testing {
namespace {

struct GivenSignature final : data::Preparation {
  data::Signature given;

  const data::Signature& signature() const override { return given; }
  std::shared_ptr<const data::Dataset> labelled(const std::filesystem::path& /*path*/) const override { return {}; }
  data::Questions unlabelled(const std::filesystem::path& /*path*/) const override { return {}; }
  std::string to_json() const override { return "{}"; }
};

data::Splits head_case(const std::string& name) {
  const NamedTensors tensors = with_prefix(reference("heads"), name + ".");
  std::vector<std::int64_t> all(29);
  std::iota(all.begin(), all.end(), 0);
  const auto rows = rows_of(tensors.at("inputs"), tensors.at("targets"), all);
  const auto preparation = std::make_shared<GivenSignature>();
  data::Signature& signature = preparation->given;
  signature = {.target_mean = 10,
               .target_deviation = 2,
               .multi_label = name.ends_with("labels"),
               .weighted = name.starts_with("weighted")};
  if (!name.ends_with("number")) signature.classes = {"ham", "spam", "not sure, v1.5", "other"};
  if (signature.multi_label) {
    const std::vector<float> sums = sum(Tensor(tensors.at("targets")), {0}).to_vector();
    signature.class_counts.assign(sums.begin(), sums.begin() + 4);
  }
  return {rows, rows, std::ssize(signature.classes), preparation};
}

/// The inputs plus a bias of zeros; in training as so many members, if there are any.
TaskFactory through_head(const std::string& name, std::int64_t members = 0) {
  return [=](const Config& config) {
    const data::Splits data = head_case(name);
    const detail::Head head(config, data);
    const nn::Module model;
    const nn::Parameter bias(model, "bias", {head.outputs()}, nn::Init::constant(0));
    return Task{model, data, [=](const nn::Module& net, const Batch& batch) {
                  const Tensor outputs = batch.inputs + bias.value();
                  const bool is_ensemble = members > 0 && net.training();
                  return head(is_ensemble ? stack(std::vector(members, outputs), 1) : outputs, batch.targets);
                }};
  };
}

const std::string named_and_smoothed =
    "loss = {class_weights = {spam = 3, 'not sure, v1.5' = 0.5}, label_smoothing = 0.2}";
const std::map<std::string, std::string> head_keys{
    {"balanced", "loss.class_weights = 'balanced'"},
    {"smoothed", named_and_smoothed},
    {"weighted", named_and_smoothed},
    {"labels", ""},
    {"weighted_labels", "loss = {class_weights = 'balanced', label_smoothing = 0.2}"},
    {"weighted_number", ""}};

class Heads : public OnDevice {};

TEST_P(Heads, MatchPyTorchAndScikitLearnHoweverTheBatchIsCut) {
  for (const auto& [name, keys] : head_keys) {
    const NamedTensors scores = with_prefix(reference("heads"), name + ".scores.");
    for (const auto& [micro_batch, members] : {std::pair(29, 0), {8, 0}, {1, 0}, {8, 3}}) {
      SCOPED_TRACE(fmt::format("{} in micro-batches of {}, with {} members", name, micro_batch, members));
      Trainer trainer(through_head(name, members),
                      fmt::format("train = {{batch = 29, micro_batch = {}}}\noptimizer = {{kind = 'sgd', lr = 1}}\n"
                                  "eval.metrics = {}\n{}",
                                  micro_batch, std::views::keys(scores), keys),
                      device());
      const auto evaluated = trainer.evaluate();
      for (const auto& [metric, expected] : scores) {
        EXPECT_NEAR(evaluated.at(metric) / expected.values<float>()[0], 1, 2e-6) << metric;
      }
      EXPECT_NEAR(trainer.train(Step{1}).loss / evaluated.at("loss"), 1, 2e-6);
      const Tensor gradient = -Tensor(trainer.replica().snapshot().model.at("bias"));
      EXPECT_TRUE(close_to(gradient.read(), reference("heads").at(name + ".gradient"), 1e-5));
    }
  }
}

TEST_P(Heads, WeighASampleByItsShareAndItsOwnWeight) {
  const Config config = Config::parse(head_keys.at("weighted"));
  const detail::Head head(config, head_case("weighted"));
  const Tensor logits(std::vector<float>(8), {2, 4}, device());
  const Tensor ham_and_spam(std::vector<float>{0, 2, 1, 5}, {2, 2}, device());
  const Tensor shares(std::vector<float>{0.25, 0.5}, {2}, device());
  EXPECT_EQ(head(logits, ham_and_spam, shares).count.item(), (0.25 * 2 * 1) + (0.5 * 5 * 3));
}

TEST_P(Heads, LeaveOutLabelsThatAreUnknown) {
  const Tensor logits(std::vector<float>{0, 50, 0, -50}, {2, 2}, device());
  const Output output = multi_label_classification(logits, Tensor(std::vector<float>{1, -1, 0, -1}, {2, 2}, device()));
  EXPECT_NEAR(output.loss.item(), 2 * std::log(2), 1e-6);
  EXPECT_EQ(output.count.item(), 2);
  EXPECT_EQ(output.predictions.read(), HostTensor(std::vector<std::int32_t>{0, -1, 0, -1}, {2, 2}));
}

TROUPE_ON_EVERY_DEVICE(Heads);

Outline outline_through_head(const std::string& name, const std::string& keys) {
  const Config config = Config::parse(keys);
  return through_head(name)(config).workload(config)->outline();
}

TEST(HeadKeys, SeveralLabelsAreScoredByF1AndExactMatches) {
  std::vector<std::string> names;
  for (const Outline::Metric& metric : outline_through_head("labels", "").metrics) names.push_back(metric.name);
  EXPECT_THAT(names, ::testing::ElementsAre("loss", "f1_micro", "f1", "exact_match"));
}

TEST(HeadKeys, BalancedWeightsAreKeptWithTheJobForWhenTheDataIsGone) {
  data::Splits data = head_case("balanced");
  const Config first = Config::parse(head_keys.at("balanced"));
  const detail::Head trained(first, data);
  data.train = data.valid = nullptr;
  const detail::Head later(Config::parse(first.to_toml()), data);
  const Tensor logits(reference("heads").at("balanced.inputs"));
  const Output output = later(logits, Tensor(reference("heads").at("balanced.targets")));
  EXPECT_NEAR((output.loss / output.count).item(), reference("heads").at("balanced.scores.loss").values<float>()[0],
              1e-5);
}

TEST(HeadKeys, ThatCannotBeMeantAreRefusedByName) {
  const auto with = [](const char* name, const char* keys) { return [=] { outline_through_head(name, keys); }; };
  EXPECT_THAT(with("balanced", "loss.class_weights.spma = 2"), refuses("the name of a class in this key: spam"));
  EXPECT_THAT(with("balanced", "loss.class_weights.eggs = 2"), refuses(R"(one of ham, spam, "not sure, v1.5", other)"));
  EXPECT_THAT(with("balanced", "loss.class_weights.spam = -2"), refuses("class_weights.spam is -2"));
  EXPECT_THAT(with("balanced", "loss.class_weights = [1, 2, 3, 4]"), refuses("weights by the names of classes"));
  EXPECT_THAT(with("balanced", "loss.class_weights = {ham = 0, spam = 0, 'not sure, v1.5' = 0, other = 0}"),
              refuses("above 0 for at least one class"));
  EXPECT_THAT(with("balanced", "loss.label_smoothing = 1"), refuses("loss.label_smoothing is 1"));
  EXPECT_THAT(with("weighted_number", "loss.label_smoothing = 0.1"), refuses("numbers and not classes"));
  EXPECT_THAT(with("labels", "eval.metrics = ['confusion_matrix']"), refuses("one predicted class"));
  EXPECT_THAT(with("balanced", "eval.metrics = ['f1_micro']"), refuses("needs several labels at once"));
}

}  // namespace
}  // namespace troupe::testing
