#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

#include "cli/using.hpp"
#include "cluster/open_run.hpp"
#include "run/json.hpp"
#include "troupe/core/detail/edition.hpp"
#include "troupe/core/detail/terminal.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/chat/prompts.hpp"
#include "troupe/data/detail/chat/rows.hpp"
#include "troupe/data/detail/text/unpacked_text.hpp"
#include "troupe/data/preparation.hpp"
#include "troupe/data/tokenizer.hpp"
#include "troupe/graph/tensor.hpp"

namespace troupe::cli {
namespace {

using run::Json;

/// One sample, for a program and for a person.
struct Shown {
  Json json;
  std::string line;
};

Shown show_document(const std::vector<std::int32_t>& tokens, const data::Tokenizer& tokenizer) {
  std::string line = fmt::format("{} tokens: ", tokens.size());
  line += fmt::format("{:?}", tokenizer.decode(tokens));
  return {{{"tokens", tokens}, {"trained", std::vector(tokens.size(), true)}}, line};
}

/// A line for each run of tokens that are trained, and for each between them.
Shown show_conversation(const detail::ChatTokens& conversation, const data::Tokenizer& tokenizer) {
  const auto& [tokens, trained] = conversation;
  std::string lines =
      fmt::format("{} tokens, {} of them trained", tokens.size(), std::count(trained.begin(), trained.end(), true));
  data::TextStream stream(tokenizer);
  std::string text;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const bool is_last = i + 1 == tokens.size();
    text += stream.add(tokens[i]);
    if (is_last) text += stream.finish();
    if (is_last || trained[i + 1] != trained[i]) {
      lines += fmt::format("\n      {:<7}  {:?}", trained[i] ? "trained" : "given", std::exchange(text, ""));
    }
  }
  return {{{"tokens", tokens}, {"trained", trained}}, lines};
}

Shown show_conversations(const std::vector<detail::ChatTokens>& sequences, const data::Tokenizer& tokenizer) {
  Shown first = show_conversation(sequences[0], tokenizer);
  if (sequences.size() == 1) return first;
  const Shown second = show_conversation(sequences[1], tokenizer);
  return {{{"chosen", first.json}, {"rejected", second.json}},
          fmt::format("chosen: {}\n      rejected: {}", first.line, second.line)};
}

Json numbers_in(const HostTensor& tensor) {
  const Tensor values(tensor, Device::cpu());
  Json numbers = is_floating(values.dtype()) ? Json(values.to_vector()) : Json(values.to_vector<int>());
  return values.rank() == 0 ? numbers.front() : numbers;
}

/// A few values are listed, and many are summed up.
std::string describe_values(const HostTensor& tensor) {
  const std::vector<float> values = Tensor(tensor, Device::cpu()).to_vector();
  if (values.size() <= 16) return fmt::format("{:.6g}", fmt::join(values, " "));
  const auto [least, most] = std::ranges::minmax(values);
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
  return fmt::format("{} from {:.3g} to {:.3g}, with a mean of {:.3g}", to_string(tensor.type()), least, most, mean);
}

/// A text that a published tokenizer has cut is shown without its padding.
Json input_of(const HostTensor& input, const data::Preparation* preparation) {
  const bool has_tokens = preparation != nullptr && preparation->signature().vocabulary > 0;
  if (!has_tokens || preparation->tokenizer() == nullptr || input.type().shape.size() != 2) {
    return {{"shape", input.type().shape}, {has_tokens ? "tokens" : "input", numbers_in(input)}};
  }
  const std::span<const std::int32_t> values = input.values<std::int32_t>();
  const auto tokens = values.first(values.size() / data::EncodedText::rows);
  const auto length = std::ranges::find(tokens, data::EncodedText::padding) - tokens.begin();
  return {{"tokens", tokens.first(length)}, {"types", values.subspan(tokens.size(), length)}};
}

/// Also names the classes and the weight in `json`.
std::string describe_target(const HostTensor& target, const data::Signature& signature, Json& json) {
  std::vector<float> values = Tensor(target, Device::cpu()).to_vector();
  std::string weight;
  if (signature.weighted) {
    json["weight"] = values.back();
    weight = fmt::format(", with weight {:.3g}", values.back());
    values.pop_back();
  }
  if (signature.multi_label) {
    std::vector<std::string> labels;
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (values[i] == 1) labels.push_back(signature.classes.at(i));
    }
    json["labels"] = labels;
    return fmt::format("{}{}", labels, weight);
  }
  if (!signature.classes.empty() && values.size() == 1) {
    const std::string& label = signature.classes.at(static_cast<std::size_t>(values[0]));
    json["label"] = label;
    return fmt::format("{:?}{}", label, weight);
  }
  return signature.weighted ? fmt::format("{:.6g}{}", values[0], weight) : describe_values(target);
}

Shown show_sample(const data::Sample& sample, const data::Preparation* preparation) {
  Json json = input_of(sample.input, preparation);
  json["target"] = numbers_in(sample.target);
  const std::string target =
      describe_target(sample.target, preparation != nullptr ? preparation->signature() : data::Signature(), json);
  const std::string input = preparation != nullptr ? preparation->describe(sample.input) : "";
  return {std::move(json), fmt::format("{} -> {}", input.empty() ? describe_values(sample.input) : input, target)};
}

}  // namespace

void show_samples(const ShowOptions& options, const TaskFactory& make_task) {
  const Config config = Config::load(options.job, options.overrides);
  detail::use_edition(Job::read(config).edition);
  const auto workload = make_task(config).workload(config);
  config.reject_unknown_keys();
  for (const std::string& line : cluster::summary_of(workload->outline())) {
    fmt::println(options.json ? stderr : stdout, "{}", detail::without_controls(line));
  }
  const data::Splits* const data = workload->data();
  if (data == nullptr) throw InputError("this task makes its own batches, so its samples cannot be shown");

  detail::TerminalOutput out;
  std::int64_t number = 0;
  const auto print = [&](const Shown& shown) {
    out.print(options.json ? run::to_text(shown.json) : fmt::format("{:>4}  {}\n", ++number, shown.line));
  };
  const auto* const text = dynamic_cast<const detail::UnpackedText*>(data->train.get());
  if (text != nullptr && data->preparation && data->preparation->tokenizer() != nullptr) {
    for (const auto& tokens : text->first_documents(options.samples)) {
      print(show_document(tokens, *data->preparation->tokenizer()));
    }
    return;
  }
  if (const auto* const rows = dynamic_cast<const detail::ChatRows*>(data->train.get())) {
    for (std::int64_t i = 0; i < std::min<std::int64_t>(options.samples, rows->items()); ++i) {
      print(show_conversations(rows->sequences(i), *data->preparation->tokenizer()));
    }
    return;
  }
  if (const auto* const prompts = dynamic_cast<const detail::Prompts*>(data->train.get())) {
    for (const detail::Prompt& prompt : prompts->all() | std::views::take(options.samples)) {
      print({{{"tokens", prompt.tokens},
              {"trained", std::vector(prompt.tokens.size(), false)},
              {"expected", prompt.expected}},
             fmt::format("{:?} -> {:?}", data->preparation->tokenizer()->decode(prompt.tokens), prompt.expected)});
    }
    return;
  }
  for (std::int64_t i = 0; i < std::min<std::int64_t>(options.samples, data->train->size()); ++i) {
    try {
      print(show_sample(data->train->sample(i), data->preparation.get()));
    } catch (const data::DamagedSample& error) {
      fmt::println(stderr, "warning: {}; it is left out", detail::without_controls(error.what()));
    }
  }
}

}  // namespace troupe::cli
