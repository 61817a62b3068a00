#include "troupe/jobs/detail/job_data.hpp"

#include <fmt/format.h>

#include "troupe/core/detail/file.hpp"
#include "troupe/core/detail/json.hpp"
#include "troupe/core/detail/keys.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/chat/chat_format.hpp"
#include "troupe/data/detail/chat/keys.hpp"
#include "troupe/data/detail/earlier_run.hpp"
#include "troupe/data/detail/images/keys.hpp"
#include "troupe/data/detail/tables/keys.hpp"
#include "troupe/data/detail/text/keys.hpp"
#include "troupe/data/hold_out.hpp"
#include "troupe/data/idx.hpp"
#include "troupe/jobs/detail/brought_tokenizer.hpp"
#include "troupe/jobs/detail/classifier_config.hpp"
#include "troupe/jobs/detail/published_files.hpp"
#include "troupe/jobs/detail/starting_point.hpp"

namespace troupe::detail {
namespace {

std::optional<data::Splits> prepared_only(const Config& config) {
  if (!config.entries().contains(std::string(trained_key)) || config.get<std::string>(trained_key).empty()) return {};
  const auto preparation = load_preparation(config.path(trained_key));
  const data::Signature& signature = preparation->signature();
  return data::Splits{.classes = std::ssize(signature.classes), .preparation = preparation};
}

data::Splits with_held_out(const data::Splits& splits, const Config& config) {
  const auto fraction = config.find<double>("data.valid");
  config.require(!fraction || (*fraction > 0 && *fraction < 1), "data.valid", "a fraction between 0 and 1");
  return fraction ? data::hold_out(splits, *fraction) : splits;
}

std::uint64_t read_seed(const Config& config) { return config.get<std::int64_t>("seed", 0); }

/// That with which a run has trained the model, or else that of the files which came with it.
ChatFormat brought_chat_format(const Config& config, const StartingPoint& start) {
  if (!start.run().empty() && start.preparation() && !config.find<std::string>("data.tokenizer") &&
      adapter_with_tokenizer(config).empty()) {
    if (const ChatFormat* const format = chat_format_of(*start.preparation())) return *format;
  }
  const data::Tokenizer tokenizer = read_tokenizer_key(config, start.tokenizer());
  const std::string origin = start.source().folder.empty() ? "data.tokenizer" : start.source().folder.string();
  return ChatFormat::from_files(tokenizer, published_files(config, start.source()), origin);
}

/// Whether a plan can do without the data. All its keys are then asked for, so that none is unknown.
bool plans_without_data(const Config& config) {
  if (!is_planned(config) || !config.find<std::int64_t>("model.vocab")) return false;
  for (const auto& [key, value] : config.entries()) {
    if (key.starts_with("data.")) config.holds<bool>(key);
  }
  return true;
}

/// Whether a plan needs the conversations for the length of a row, and has them and their tokenizer.
bool can_measure_rows(const Config& config, const StartingPoint& start) {
  const bool has_tokenizer =
      start.tokenizer() || config.holds<std::string>("data.tokenizer") || !config.holds<std::string>("model.from");
  return !config.holds<std::int64_t>("data.context") && has_tokenizer && config.holds<std::string>("data.path") &&
         is_there(config.path("data.path"));
}

data::Splits read_conversations(const Config& config, const StartingPoint& start, std::int64_t longest) {
  const ChatFormat format = brought_chat_format(config, start);
  return read_after_run(start.run(), config, [&](const Config& job) {
    const std::string kind = job.choice("data.kind", {"chat", "preferences", "prompts"});
    if (kind == "prompts") return read_prompts(job, format);
    return (kind == "preferences" ? read_preferences : read_chat)(job, format, longest);
  });
}

}  // namespace

bool is_planned(const Config& config) { return config.entries().contains(std::string(planned_key)); }

bool has_conversations(const Config& config) {
  const auto kind = config.find<std::string>("data.kind");
  return kind == "chat" || kind == "preferences" || kind == "prompts";
}

std::shared_ptr<const data::Preparation> load_preparation(const std::filesystem::path& file) {
  struct Kind {
    std::string_view name;
    std::shared_ptr<const data::Preparation> (*parse)(std::string_view json, std::string_view origin);
  };
  static constexpr Kind kinds[] = {{"csv", csv_preparation},      {"idx", idx_preparation},
                                   {"images", image_preparation}, {"text", text_preparation},
                                   {"chat", chat_preparation},    {"preferences", chat_preparation},
                                   {"prompts", chat_preparation}};
  const std::string text = read_file(file, largest_preparation);
  const Json name = member(parse_json(text, file.string()), "kind");
  for (const Kind& kind : kinds) {
    if (name == kind.name) return kind.parse(text, file.string());
  }
  throw InputError(fmt::format("{}: is for a kind of data that this version does not read", file.string()));
}

data::Splits read_samples(const Config& config, const StartingPoint& start, const std::vector<std::string>& kinds,
                          data::RandomOptions noise) {
  if (const auto prepared = prepared_only(config)) return *prepared;
  const std::string kind = config.choice("data.kind", kinds);
  if (kind == "random") {
    noise.seed = read_seed(config);
    return with_held_out(data::random(noise), config);
  }
  return read_after_run(start.run(), config, [&](const Config& job) {
    if (kind == "csv") return read_csv(job, start.preparation().get());
    if (kind == "images")
      return read_images(job, {.crops_as_transformers = is_transformers_classifier(job)}, start.preparation().get());
    return with_held_out(data::idx(job.path("data.path")), job);
  });
}

data::Splits read_labelled_texts(const Config& config, const StartingPoint& start) {
  if (const auto prepared = prepared_only(config)) return *prepared;
  config.choice("data.kind", {"csv"});
  return read_after_run(start.run(), config,
                        [&](const Config& job) { return read_csv_texts(job, start.preparation().get()); });
}

data::Splits read_encoded_texts(const Config& config, const StartingPoint& start, std::int64_t longest) {
  if (const auto prepared = prepared_only(config)) return *prepared;
  config.choice("data.kind", {"csv"});
  config.require(start.tokenizer() || config.holds<std::string>("data.tokenizer"), "data.tokenizer",
                 "the path of a tokenizer.json, since no model.from brings one");
  const PublishedText published{read_tokenizer_key(config, start.tokenizer()), longest, classifier_head(config)};
  return read_after_run(start.run(), config,
                        [&](const Config& job) { return read_csv_texts(job, start.preparation().get(), &published); });
}

data::Splits read_running_text(const Config& config, const StartingPoint& start, std::int64_t longest,
                               std::int64_t vocabulary) {
  if (const auto prepared = prepared_only(config)) return *prepared;
  if (config.find<std::string>("data.kind") == "prompts") return read_conversations(config, start, longest);
  if (has_conversations(config)) {
    return !can_measure_rows(config, start) && plans_without_data(config) ? planned_chat(config, longest, vocabulary)
                                                                          : read_conversations(config, start, longest);
  }
  const std::int64_t context = read_size(config, "data.context", longest);
  config.require(context <= longest, "data.context", fmt::format("at most model.context, which is {}", longest));
  if (plans_without_data(config)) return data::random_tokens({.context = context, .vocabulary = vocabulary});
  if (config.choice("data.kind", {"text", "chat", "preferences", "prompts", "random"}) == "text") {
    return read_after_run(start.run(), config, [&](const Config& job) {
      return read_text(job, job.get("data.context", context), start.tokenizer());
    });
  }
  return with_held_out(data::random_tokens({.context = context, .vocabulary = vocabulary, .seed = read_seed(config)}),
                       config);
}

data::Signature signature_of(const data::Splits& data) {
  return data.preparation ? data.preparation->signature() : data::Signature{data.train->sample(0).input.type()};
}

}  // namespace troupe::detail
