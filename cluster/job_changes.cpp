#include "cluster/job_changes.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace troupe::cluster {
namespace {

/// A name that ends in a dot stands for its whole section.
bool is_among(std::string_view key, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(
      names, [&](std::string_view name) { return name.ends_with('.') ? key.starts_with(name) : key == name; });
}

/// Whether a run may be resumed with another value. The data and the first weights may move, since their fingerprints
/// are checked.
bool may_change(std::string_view key) {
  return is_among(key, {"train.steps", "train.epochs", "train.exact", "train.max_skipped", "train.strategy",
                        "train.copies", "train.reduce_precision", "train.gradient_checkpointing"}) ||
         is_among(key, {"data.path", "data.valid", "data.tokenizer", "data.template", "model.from", "lora.from"}) ||
         is_among(key, {"rl.environment_steps", "rl.timeout", "script.", "eval.", "checkpoint.", "cluster."});
}

/// A job lists these defaults only if its file spells them out.
Entries implied_entries() { return {{"optimizer.precision", R"("f32")"}, {"train.drop_last", "false"}}; }

Entries fixed_entries(const Config& config) {
  Entries entries = config.entries();
  const Entries implied = implied_entries();
  std::erase_if(entries,
                [&](const auto& entry) { return may_change(entry.first) || std::ranges::count(implied, entry) > 0; });
  return entries;
}

}  // namespace

run::RunRecord record_of(const Config& config, const Outline& outline) {
  run::RunRecord record{
      .data = outline.data_fingerprint, .job = fixed_entries(config), .frozen = outline.frozen_fingerprint};
  for (const auto& [name, type] : outline.model) record.model[name] = to_string(type);
  return record;
}

Entries earlier_values(const Entries& now, const Entries& before) {
  Entries earlier = before;
  for (const auto& [key, value] : now) {
    if (earlier[key] == value) earlier.erase(key);
  }
  return earlier;
}

std::string describe_changes(const Entries& now, const Entries& earlier) {
  constexpr std::size_t most = 5;
  std::vector<std::string> clauses;
  const Entries implied = implied_entries();
  for (const auto& [key, was] : earlier) {
    const std::string unset = implied.contains(key) ? implied.at(key) : "absent";
    clauses.push_back(
        fmt::format("{} is {}, and was {}", key, now.contains(key) ? now.at(key) : unset, was.empty() ? unset : was));
    if (key.ends_with(".fingerprint"))
      clauses.back() += fmt::format(", so the weights in {}.from have changed", key.substr(0, key.find('.')));
    if (clauses.size() == most) break;
  }
  if (earlier.size() > most) clauses.push_back(fmt::format("and {} more", earlier.size() - most));
  return fmt::to_string(fmt::join(clauses, "; "));
}

bool may_change_in_branch(std::string_view key) {
  if (key == "optimizer.precision") return false;
  return is_among(key, {"optimizer.", "schedule.", "train.clip", "train.precision", "train.micro_batch"}) ||
         is_among(key, {"model.dropout", "model.attention_dropout", "model.head_dropout", "lora.dropout"}) ||
         is_among(key, {"loss.", "dpo.beta", "data.min_area", "data.flip"}) ||
         is_among(key, {"data.rotation", "data.rand_augment", "data.rand_augment_operations", "data.color_jitter",
                        "data.random_erasing", "data.mixup", "data.cutmix"}) ||
         is_among(key, {"rl.discount", "rl.gae_lambda", "rl.clip_range", "rl.value_weight", "rl.entropy_weight",
                        "rl.target_every", "rl.exploration_steps", "rl.final_epsilon", "rl.target_rate",
                        "rl.target_entropy", "rl.kl_weight"});
}

std::optional<std::string> mismatch(const run::RunRecord& now, const run::RunRecord& before) {
  if (now.job != before.job) return "another job: " + describe_changes(now.job, earlier_values(now.job, before.job));
  if (now.data != before.data) {
    return fmt::format("other data: its fingerprint is {:016x}, and was {:016x}", now.data, before.data);
  }
  if (now.model != before.model) {
    return "another model: " + describe_changes(now.model, earlier_values(now.model, before.model));
  }
  if (before.frozen && now.frozen != before.frozen) {
    return fmt::format("other frozen weights: their fingerprint is {:016x}, and was {:016x}", now.frozen.value_or(0),
                       *before.frozen);
  }
  return std::nullopt;
}

}  // namespace troupe::cluster
