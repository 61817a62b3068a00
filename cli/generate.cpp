#include "cli/generate.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "actors/parcel.hpp"
#include "cluster/open_run.hpp"
#include "troupe/core/error.hpp"
#include "troupe/models/builtin.hpp"
#include "troupe/store/safetensors.hpp"

namespace troupe::cli {
namespace {

using actors::Checkpoints;
using actors::real_disk;
using actors::RunFolder;
using actors::Status;

NamedTensors weights_at(const RunFolder& folder, Step step) {
  if (step == Step()) throw InputError(fmt::format("{} has no such checkpoint yet", folder.root.string()));
  try {
    const actors::Bytes parcel = Checkpoints(real_disk(), folder, {}).read(step);
    return safetensors::decode(actors::files_of(parcel).model, "the model");
  } catch (const std::exception& error) {
    throw InputError(
        fmt::format("cannot use the checkpoint of step {} in {}: {}", step.number, folder.root.string(), error.what()));
  }
}

/// A run that has been extended still has the model of its earlier end, which its checkpoints have overtaken.
NamedTensors latest_weights(const RunFolder& folder) {
  const Step newest = Checkpoints(real_disk(), folder, {}).inventory().newest;
  const bool finished = Status::read(real_disk(), folder).value_or(Status()).state == Status::State::finished;
  if (real_disk().size(folder.model()) && (finished || newest == Step())) return safetensors::load(folder.model());
  return weights_at(folder, newest);
}

NamedTensors best_weights(const RunFolder& folder, const Config& config, const TaskFactory& make_task) {
  const Job job = Job::read(config);
  if (!job.checkpoint.best) throw InputError("--best needs a run that was trained with checkpoint.best");
  const auto policy = cluster::retention_of(config, job, make_task(config).workload(config)->outline());
  return weights_at(folder, Checkpoints(real_disk(), folder, policy).inventory().best);
}

void print(std::string_view text) {
  fmt::print("{}", text);
  std::fflush(stdout);
}

}  // namespace

void generate(const GenerateOptions& options, const TaskFactory& make_task) {
  if (options.prompt.empty()) throw InputError("--prompt is empty, and a model needs something to continue");
  if (!std::isfinite(options.temperature) || options.temperature < 0) {
    throw InputError(fmt::format("--temperature is {}, expected 0 or more", options.temperature));
  }
  const Device device = describe(Device::parse(options.device)).device;
  const RunFolder folder{options.run};
  const Config config = Config::load(folder.job());
  const auto model = models::builtin_language_model(config);
  config.require(model->options().vocabulary >= 256, "model.vocab", "at least 256, a token for each byte");
  model->load_state(options.best ? best_weights(folder, config, make_task) : latest_weights(folder));

  std::vector<std::int32_t> prompt(options.prompt.size());
  std::ranges::transform(options.prompt, prompt.begin(), [](char byte) { return static_cast<unsigned char>(byte); });
  print(options.prompt);
  models::generate(
      *model, std::move(prompt), {options.tokens, options.temperature, options.top_k, options.seed, device},
      [](std::int32_t token) { print(token < 256 ? std::string(1, static_cast<char>(token)) : "\uFFFD"); });
  print("\n");
}

}  // namespace troupe::cli
