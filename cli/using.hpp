#pragma once

// The commands that use a model or its data. They print their answers, and throw an InputError if they have none.

#include <filesystem>
#include <optional>

#include "cluster/launch/local_workers.hpp"
#include "troupe/train/main.hpp"

namespace troupe::cli {

struct RunChoice {
  std::filesystem::path folder;  ///< A run's, or that of one of its checkpoints.
  bool best = false;             ///< The checkpoint that `checkpoint.best` has kept, instead of the latest weights.
};

struct EvalOptions {
  RunChoice run;  ///< Or a job file, for the model that it starts from.
  std::vector<std::string> overrides;
  std::filesystem::path data;     ///< Empty for the job's validation data.
  std::filesystem::path episode;  ///< Where to write one as an animation, if anywhere.
  cluster::LocalWorkers local;
  bool json = false;
};

void evaluate(const EvalOptions& options, const TaskFactory& make_task);

struct ShowOptions {
  std::filesystem::path job;
  std::vector<std::string> overrides;
  int samples = 5;
  bool json = false;
};

/// The summary of a job's data, and its first training samples as the model gets them.
void show_samples(const ShowOptions& options, const TaskFactory& make_task);

struct PredictOptions {
  RunChoice run;
  std::filesystem::path input;
  std::string format = "csv";
  std::string device = "cpu";
  bool probabilities = false;        ///< Of every class.
  int top = 0;                       ///< How many of the likeliest classes to list.
  std::vector<std::string> keep;     ///< Columns of the input to carry along.
  std::filesystem::path embeddings;  ///< Where to write them, if anywhere.
};

void predict(const PredictOptions& options, const TaskFactory& make_task);

/// What `generate` and `chat` share. A setting that is left out is the model's own.
struct SpeakingOptions {
  RunChoice model;  ///< Or a model's folder, or its name on the hub.
  std::int64_t tokens = 0;
  std::optional<std::int64_t> context, top_k;
  std::optional<double> temperature, top_p, min_p, repetition_penalty;
  std::uint64_t seed = 0;
  bool ignore_stop = false;
  std::string device = "cpu";
  std::string precision;
  bool json = false;
};

constexpr std::size_t longest_prompt = 16 << 20;  ///< In bytes.

struct GenerateOptions {
  SpeakingOptions speaking{.tokens = 256};
  std::vector<std::string> prompts;
  std::filesystem::path prompts_file;
  bool chat = false;  ///< Each prompt is a user's message.
  int batch = 8;
};

void generate(const GenerateOptions& options, const TaskFactory& make_task);

struct ChatOptions {
  SpeakingOptions speaking{.tokens = 1024};
  std::optional<std::string> system;
};

/// Answers each line of standard input, as a turn of one conversation.
void chat(const ChatOptions& options, const TaskFactory& make_task);

struct ExportOptions {
  RunChoice run;
  std::filesystem::path to;
  std::string format = "transformers";
  std::string dtype;  ///< Empty for the format's default.
};

void export_model(const ExportOptions& options, const TaskFactory& make_task);

struct QuantizeOptions {
  RunChoice run;
  std::string scheme = "int8";
  std::optional<std::int64_t> block;
  std::vector<std::string> keep;
  std::filesystem::path to;
};

void quantize_model(const QuantizeOptions& options, const TaskFactory& make_task);

}  // namespace troupe::cli
