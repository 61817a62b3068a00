#pragma once

// The data that a job's section of that name describes, for each family of built-in models.

#include "troupe/core/config.hpp"
#include "troupe/data/preparation.hpp"
#include "troupe/data/random.hpp"

namespace troupe::detail {

class StartingPoint;

/// A command that only uses a trained model sets this key, to the run's preparation.json or else to "". A built-in task
/// then passes over `model.from`; and given a preparation, it reads no data and has splits with nothing else.
constexpr std::string_view trained_key = "run.trained";

/// `troupe plan` sets this key, since it needs only sizes. A built-in task then loads no weights; and a language model
/// whose vocabulary is known reads no data.
constexpr std::string_view planned_key = "run.planned";

/// `troupe eval --data` sets this key for a job file. The task then assumes nothing of its data that other data may
/// lack.
constexpr std::string_view other_data_key = "run.other_data";

bool is_planned(const Config& config);

/// Whether `data.kind` is "chat", "preferences" or "prompts".
bool has_conversations(const Config& config);

constexpr std::size_t largest_preparation = std::size_t{1} << 29;  ///< In bytes.

/// The inverse of `Preparation::to_json`.
std::shared_ptr<const data::Preparation> load_preparation(const std::filesystem::path& file);

/// Samples of one of these kinds. `noise` is what the kind `random` stands for.
data::Splits read_samples(const Config& config, const StartingPoint& start, const std::vector<std::string>& kinds,
                          data::RandomOptions noise);

data::Splits read_labelled_texts(const Config& config, const StartingPoint& start);

/// The same, cut by the tokenizer of an encoder whose context is `longest`.
data::Splits read_encoded_texts(const Config& config, const StartingPoint& start, std::int64_t longest);

/// The data of a language model whose context is `longest`. The last axis of an input has the length `data.context`.
data::Splits read_running_text(const Config& config, const StartingPoint& start, std::int64_t longest,
                               std::int64_t vocabulary);

/// Also for data without a preparation, whose classes have no names.
data::Signature signature_of(const data::Splits& data);

}  // namespace troupe::detail
