#include <fmt/format.h>

#include <cmath>

#include "cli/trained_run.hpp"
#include "troupe/core/detail/terminal.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/tokenizer/rules.hpp"
#include "troupe/jobs/builtin.hpp"
#include "troupe/models/generator.hpp"

namespace troupe::cli {

void generate(const GenerateOptions& options, const TaskFactory& make_task) {
  models::SamplingOptions sampling = options.sampling;
  if (options.prompt.empty()) throw InputError("--prompt is empty, and a model needs something to continue");
  if (!std::isfinite(sampling.temperature) || sampling.temperature < 0) {
    throw InputError(fmt::format("--temperature is {}, expected 0 or more", sampling.temperature));
  }
  const Device device = describe(Device::parse(options.device)).device;
  const TrainedRun run(options.run, make_task);
  const auto model = jobs::builtin_language_model(run.config());
  run.attach_to(model);
  const data::Tokenizer tokenizer = run.tokenizer();
  if (const auto end = tokenizer.end_of_text()) sampling.stop = {*end};

  // What a post-processor puts behind a text would tell the model that the prompt is over.
  std::vector<std::int32_t> prompt = tokenizer.encode(options.prompt);
  prompt.resize(prompt.size() - detail::rules_of(tokenizer).after_text.size());

  detail::TerminalOutput out;
  const auto print = [&](std::string_view text) {
    out.print(text);
    std::fflush(stdout);
  };
  print(options.prompt);
  const std::int64_t context = std::min(model.options().transformer.context, std::ssize(prompt) + sampling.tokens);
  models::Generator(model, device, {.context = context})
      .generate({&prompt, 1}, sampling, [&](std::size_t /*row*/, std::int32_t token) {
        print(token < tokenizer.size() ? tokenizer.decode(std::span(&token, 1)) : "\uFFFD");
      });
  print("\n");
}

}  // namespace troupe::cli
