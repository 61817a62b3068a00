#include "troupe/models/detail/job_data.hpp"

#include <fmt/format.h>

#include "troupe/core/detail/file.hpp"
#include "troupe/core/detail/json.hpp"
#include "troupe/core/detail/keys.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/csv_keys.hpp"
#include "troupe/data/detail/image_keys.hpp"
#include "troupe/data/detail/text_keys.hpp"
#include "troupe/data/hold_out.hpp"
#include "troupe/data/idx.hpp"
#include "troupe/models/detail/starting_point.hpp"

namespace troupe::detail {
namespace {

std::optional<data::Splits> prepared_only(const Config& config) {
  if (!config.entries().contains(std::string(trained_key)) || config.get<std::string>(trained_key).empty()) return {};
  const auto preparation = load_preparation(config.path(trained_key));
  const data::Signature& signature = preparation->signature();
  return data::Splits{.classes = std::ssize(signature.classes), .preparation = preparation};
}

/// A model that has learnt from a table knows its inputs only by their place, so it goes on with that table's columns,
/// statistics, words and classes, and not with those that `own` has drawn from the new one.
data::Splits as_first_learnt(const data::Splits& own, const Config& config, const StartingPoint& start) {
  const auto& first = start.preparation();
  if (!first) return own;
  const Json label = member(member(parse_json(first->to_json(), "model.from"), "label"), "name");
  config.require(label == member(member(parse_json(own.preparation->to_json(), "data"), "label"), "name"), "data.label",
                 fmt::format("{}, which is what model.from has learnt to predict", label.dump()));
  data::Splits splits{.train = first->labelled(config.path("data.path")),
                      .classes = std::ssize(first->signature().classes),
                      .preparation = first};
  if (config.holds<std::string>("data.valid")) splits.valid = first->labelled(config.path("data.valid"));
  return config.holds<double>("data.valid") ? data::hold_out(splits, config.get<double>("data.valid")) : splits;
}

data::Splits with_held_out(const data::Splits& splits, const Config& config) {
  const auto fraction = config.find<double>("data.valid");
  config.require(!fraction || (*fraction > 0 && *fraction < 1), "data.valid", "a fraction between 0 and 1");
  return fraction ? data::hold_out(splits, *fraction) : splits;
}

std::uint64_t read_seed(const Config& config) { return config.get<std::int64_t>("seed", 0); }

}  // namespace

std::shared_ptr<const data::Preparation> load_preparation(const std::filesystem::path& file) {
  struct Kind {
    std::string_view name;
    std::shared_ptr<const data::Preparation> (*parse)(std::string_view json, std::string_view origin);
  };
  static constexpr Kind kinds[] = {
      {"csv", csv_preparation}, {"idx", idx_preparation}, {"images", image_preparation}, {"text", text_preparation}};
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
  if (kind == "csv") return as_first_learnt(read_csv(config), config, start);
  if (kind == "images") return read_images(config);
  noise.seed = read_seed(config);
  return with_held_out(kind == "random" ? data::random(noise) : data::idx(config.path("data.path")), config);
}

data::Splits read_labelled_texts(const Config& config, const StartingPoint& start) {
  if (const auto prepared = prepared_only(config)) return *prepared;
  config.choice("data.kind", {"csv"});
  const data::CsvOptions options{.task = data::CsvTask::classification,
                                 .context = read_size(config, "model.context", 64),
                                 .vocabulary = read_size(config, "model.vocab", data::CsvOptions().vocabulary)};
  config.require(options.context <= 65536, "model.context", "at most 65536");
  config.require(options.vocabulary >= 3, "model.vocab", "at least 3");
  return as_first_learnt(read_csv(config, options), config, start);
}

data::Splits read_running_text(const Config& config, const StartingPoint& start, std::int64_t context,
                               std::int64_t vocabulary) {
  if (const auto prepared = prepared_only(config)) return *prepared;
  if (config.choice("data.kind", {"text", "random"}) == "text") return read_text(config, context, start.tokenizer());
  return with_held_out(data::random_tokens({.context = context, .vocabulary = vocabulary, .seed = read_seed(config)}),
                       config);
}

data::Signature signature_of(const data::Splits& data) {
  return data.preparation ? data.preparation->signature() : data::Signature{data.train->sample(0).input.type()};
}

}  // namespace troupe::detail
