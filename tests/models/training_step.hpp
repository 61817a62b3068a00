#pragma once

#include "tests/library/fixtures.hpp"
#include "troupe/train/detail/tracer.hpp"

namespace troupe::testing {

/// For a built-in language model and four samples in bf16. It allocates nothing, so the model may be large.
inline detail::Tracer tracer_for(const std::string& settings, std::size_t activation_budget = 0) {
  const Config config = Config::parse("train.batch = 4\ntrain.micro_batch = 4\ntrain.precision = 'bf16'\n" + settings);
  const auto model = jobs::builtin_language_model(config);
  const TensorType tokens{DType::i32, {model.options().transformer.context}};
  std::map<std::string, detail::Rule> rules;
  for (const auto& [name, parameter] : model.parameters()) rules[name] = {optim::sgd()};
  const detail::Recipe recipe{
      .variables = detail::ModuleAccess::variables(model),
      .forward = [=](const Batch& batch) { return classification(model(batch.inputs), batch.targets); },
      .input = tokens,
      .target = tokens,
      .rules = rules};
  Job job = Job::read(config);
  job.train.sharding.activation_budget = activation_budget;
  return {std::make_shared<detail::Recipe>(recipe), job, Device::cpu()};
}

inline detail::Program training_step(const std::string& settings, std::size_t activation_budget = 0) {
  return tracer_for(settings, activation_budget).accumulate(4, false);
}

/// Without scratch memory.
inline std::size_t arena_bytes(const detail::Program& program) {
  return lay_out(program, std::vector<std::size_t>(program.instructions.size()), true).bytes;
}

}  // namespace troupe::testing
