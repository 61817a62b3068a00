#include "troupe/jobs/builtin.hpp"

#include <fmt/format.h>

#include "troupe/core/detail/keys.hpp"
#include "troupe/jobs/detail/classifier_task.hpp"
#include "troupe/jobs/detail/job_data.hpp"
#include "troupe/jobs/detail/language_task.hpp"
#include "troupe/jobs/detail/supervised_task.hpp"
#include "troupe/models/cnn.hpp"
#include "troupe/rl/environments.hpp"
#include "troupe/rl/task.hpp"

namespace troupe::jobs {
namespace {

using namespace models;
using detail::read_fraction;
using detail::read_sizes;
using detail::signature_of;
using detail::StartingPoint;

const Shape fashion_mnist{1, 28, 28};

/// For keys that stay out of a job unless it sets them, so that runs from before their time go on.
std::int64_t read_optional(const Config& config, std::string_view key, std::int64_t least, std::int64_t most) {
  const std::int64_t value = config.find<std::int64_t>(key).value_or(least);
  config.require(value >= least && value <= most, key, fmt::format("a number from {} to {}", least, most));
  return value;
}

Task mlp_task(const Config& config, const StartingPoint& start) {
  const data::Splits data =
      detail::read_samples(config, start, {"csv", "images", "idx", "random"}, {.shape = fashion_mnist});
  const Mlp model({.inputs = signature_of(data).input.size(),
                   .hidden = read_sizes(config, "model.hidden", {128}),
                   .outputs = std::max<std::int64_t>(data.classes, 1),
                   .dropout = read_fraction(config, "model.dropout", 0),
                   .embedded = signature_of(data).embedded,
                   .numbers = signature_of(data).numbers,
                   .bins = read_optional(config, "model.bins", 0, 256),
                   .members = read_optional(config, "model.members", 1, 256)});
  if (data.train) model.fit_bins(*data.train);
  start.apply(model, {.head = "head", .classes = signature_of(data).classes});
  return detail::supervised_task(config, model, data);
}

Task cnn_task(const Config& config, const StartingPoint& start) {
  const data::Splits data = detail::read_samples(config, start, {"images", "idx", "random"}, {.shape = fashion_mnist});
  const Cnn model({.image = signature_of(data).input.shape,
                   .channels = read_sizes(config, "model.channels", {32, 64}),
                   .hidden = read_sizes(config, "model.hidden", {128}),
                   .classes = data.classes,
                   .dropout = read_fraction(config, "model.dropout", 0)});
  start.apply(model, {.head = "head", .classes = signature_of(data).classes});
  return detail::supervised_task(config, model, data);
}

Task environment_task(const Config& config) {
  struct Kind {
    std::string_view name;
    std::unique_ptr<rl::Environment> (*make)();
  };
  static constexpr Kind kinds[] = {{"CartPole-v1", rl::cart_pole},
                                   {"Pendulum-v1", rl::pendulum},
                                   {"Acrobot-v1", rl::acrobot},
                                   {"MountainCar-v0", rl::mountain_car},
                                   {"Catch-v0", rl::catch_game}};
  return rl::task(config, detail::read_row(config, "data.name", kinds).make);
}

}  // namespace

Decoder builtin_language_model(const Config& config) { return detail::language_model(config, StartingPoint(config)); }

Task builtin_task(const Config& config) {
  if (config.entries().contains("script.name"))
    throw InputError(
        "this is a Python script's job, which only `troupe run` trains; load its model.safetensors in PyTorch");
  if (config.holds<std::string>("data.kind") && config.get<std::string>("data.kind") == "environment")
    return environment_task(config);
  config.require(!config.holds<std::int64_t>("rl.environment_steps"), "data.kind",
                 R"("environment" with a data.name; a simulator of your own needs its own program)");
  struct Kind {
    std::string_view name;
    Task (*make)(const Config&, const StartingPoint&);
  };
  std::vector<Kind> kinds{{"mlp", mlp_task},
                          {"cnn", cnn_task},
                          {"resnet", detail::resnet_task},
                          {"vit", detail::vit_task},
                          {"dinov2", detail::vit_task},
                          {"text-classifier", detail::text_classifier_task}};
  for (const char* const name : {"bert", "distilbert", "roberta", "xlm-roberta"})
    kinds.push_back({name, detail::bert_task});
  const auto language_task = [](const Config& job, const StartingPoint& from) {
    return detail::language_task(job, from);
  };
  for (const DecoderFamily& family : decoder_families()) kinds.push_back({family.name, language_task});
  const StartingPoint start(config);
  return detail::read_row(config, "model.kind", kinds).make(config, start);
}

}  // namespace troupe::jobs

troupe::Task troupe::rl::grpo_task(const Config& config, const Reward& reward) {
  config.get<std::string>("data.kind", "prompts");
  return detail::language_task(config, detail::StartingPoint(config), reward);
}
