#include "cli/language_model.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "cli/trained_run.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/chat/keys.hpp"
#include "troupe/hub/detail/hub.hpp"
#include "troupe/jobs/builtin.hpp"
#include "troupe/jobs/detail/brought_tokenizer.hpp"
#include "troupe/jobs/detail/decoder_config.hpp"
#include "troupe/jobs/detail/job_data.hpp"
#include "troupe/jobs/detail/language_task.hpp"
#include "troupe/jobs/detail/peft.hpp"
#include "troupe/nn/detail/variable.hpp"

namespace troupe::cli {
namespace {

using detail::is_there;

void expect_language_model(const Config& config, const std::string& name) {
  const std::string kind = config.find<std::string>("model.kind").value_or("");
  if (detail::is_decoder_kind(kind)) return;
  throw InputError(
      fmt::format("{} is no language model that Troupe knows{}", name, kind.empty() ? "" : ": its kind is " + kind));
}

bool has_bf16_weights(const nn::Module& model) {
  return std::ranges::any_of(detail::ModuleAccess::variables(model),
                             [](const auto& named) { return named.second->stored_dtype == "BF16"; });
}

void take_preparation(LanguageModel& model, const data::Preparation& preparation) {
  if (const data::Tokenizer* const tokenizer = preparation.tokenizer()) model.tokenizer = *tokenizer;
  if (const detail::ChatFormat* const format = detail::chat_format_of(preparation)) model.trained_format = *format;
}

LanguageModel model_of_run(const RunChoice& choice, const TaskFactory& make_task) {
  const TrainedRun run(choice, make_task);
  const std::string name = choice.folder.string();
  expect_language_model(run.config(), name);
  LanguageModel model{.name = name,
                      .decoder = jobs::builtin_language_model(run.config()),
                      .files = detail::parse_published(run.published(), run.folder().published().string())};
  run.attach_to(model.decoder);
  if (!run.preparation().empty()) take_preparation(model, *detail::load_preparation(run.folder().preparation()));
  model.suits_bf16 = Job::read(run.config()).train.precision != DType::f32 || has_bf16_weights(model.decoder);
  return model;
}

/// A slip in "runs/a" is not taken to the hub.
void expect_model_at(const std::filesystem::path& path) {
  const std::string name = path.string();
  if (!is_there(path)) {
    if (detail::is_hub_name(name) && !is_there(path.parent_path() / ".")) return;
    throw InputError(fmt::format("there is no folder {}", name));
  }
  for (const std::string_view file : {std::string_view("config.json"), detail::peft_config_name, {"manifest.json"}}) {
    if (is_there(path / file)) return;
  }
  throw InputError(fmt::format("{} is not a run folder, a checkpoint or a model's folder with a config.json", name));
}

/// As a job would that has it for its `model.from`.
LanguageModel published_model(const RunChoice& choice) {
  const std::string name = choice.folder.string();
  expect_model_at(choice.folder);
  if (choice.best) throw InputError(fmt::format("--best needs a run folder, and {} is none", name));
  Config config = Config::parse("", choice.folder.filename());
  config.set("model.from", name);
  const detail::StartingPoint start(config);
  expect_language_model(config, name);

  const detail::ModelSource& source = start.source();
  LanguageModel model{
      .name = name, .decoder = detail::language_model(config, start), .files = detail::published_files(config, source)};
  const bool is_of_run = source.job && detail::adapter_with_tokenizer(config).empty();
  if (!is_of_run) model.tokenizer = detail::brought_tokenizer(config, source, nullptr);
  if (is_of_run && start.preparation()) take_preparation(model, *start.preparation());
  model.suits_bf16 = has_bf16_weights(model.decoder);
  return model;
}

}  // namespace

LanguageModel LanguageModel::open(const RunChoice& choice, const TaskFactory& make_task) {
  return TrainedRun::is_at(choice.folder) ? model_of_run(choice, make_task) : published_model(choice);
}

detail::ChatFormat LanguageModel::chat_format() const {
  return trained_format ? *trained_format : detail::ChatFormat::from_files(tokenizer, files, name);
}

}  // namespace troupe::cli
