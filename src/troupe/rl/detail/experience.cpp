#include "troupe/rl/detail/experience.hpp"

#include <cfloat>
#include <cmath>
#include <numeric>
#include <utility>

#include "troupe/core/detail/hash.hpp"
#include "troupe/data/detail/digest.hpp"
#include "troupe/train/replica.hpp"

namespace troupe::detail {
namespace {

const std::string transitions_name = "experience.transitions";
const std::string environments_name = "experience.environments";
const std::string episodes_name = "experience.episodes";
const std::string normalizer_name = "experience.normalizer";

}  // namespace

std::map<std::string, TensorType> ExperienceLayout::tensors() const {
  const auto rows_of = [](std::int64_t rows, std::size_t bytes) {
    return TensorType{DType::u8, {rows, static_cast<std::int64_t>(bytes)}};
  };
  return {{transitions_name, rows_of(turns.capacity(), row_bytes())},
          {environments_name, rows_of(turns.schedule.environments, entry_bytes())},
          {episodes_name, rows_of(1, sizeof(Experience::EpisodeRecord))},
          {normalizer_name, rows_of(1 + (2 * normalized), sizeof(double))}};
}

std::span<const std::byte> Experience::entry(std::int64_t environment) const {
  return state_[environments_name].subspan(environment * layout_.entry_bytes(), layout_.entry_bytes());
}

void Experience::open(std::int64_t turn) {
  if (std::exchange(version_, state_.version()) != state_.version()) recent_.clear();
  turn_ = turn;
  rollout_bytes_each_ = layout_.rollout_bytes_each(turn);
  const std::size_t bytes = layout_.turns.schedule.environments * rollout_bytes_each_;
  if (bytes != rollout_.size()) rollout_ = std::vector<std::byte>(bytes);
}

std::span<std::byte> Experience::rollout(Range environments) {
  return std::span(rollout_).subspan(environments.begin * rollout_bytes_each_,
                                     environments.size() * rollout_bytes_each_);
}

void Experience::count_episodes() {
  new_record_ = record();
  recent_.try_emplace(turn_ - 1, new_record_.means());
  for (std::int64_t step = 0, steps = layout_.turns.time_of(turn_).size(); step < steps; ++step) {
    for (std::int64_t environment = 0; environment < layout_.turns.schedule.environments; ++environment) {
      const auto& head = *reinterpret_cast<const Head*>(new_row(step, environment));
      if (head.terminated == 0 && head.truncated == 0) continue;
      const std::int64_t place = new_record_.count++ % EpisodeRecord::kept;
      new_record_.totals[place] = head.total;
      new_record_.steps[place] = head.steps;
    }
  }
  new_record_.digest = content_digest(rollout_, new_record_.digest);
  recent_[turn_] = new_record_.means();
  recent_.erase(recent_.begin(), recent_.lower_bound(turn_ - Replica::steps_in_flight));
}

void Experience::commit() {
  const std::int64_t environments = layout_.turns.schedule.environments;
  const std::int64_t capacity = layout_.turns.capacity();
  const std::size_t row_bytes = layout_.row_bytes();
  const Range added = layout_.turns.transitions_of(std::exchange(turn_, -1));
  std::byte* const ring = state_[transitions_name].data();
  for (std::int64_t i = 0; i < added.size(); ++i)
    std::memcpy(ring + ((added.begin + i) % capacity * row_bytes), new_row(i / environments, i % environments),
                row_bytes);
  std::byte* const entries = state_[environments_name].data();
  for (std::int64_t environment = 0; environment < environments; ++environment)
    std::memcpy(entries + (environment * layout_.entry_bytes()), new_entry(environment), layout_.entry_bytes());
  record() = new_record_;
  state_.changed();
}

void Experience::sample(std::uint64_t seed, Step step, Range places, int observations, std::byte* inputs,
                        std::byte* targets) {
  const Turns& turns = layout_.turns;
  const std::int64_t turn = turns.turn_of(step);
  const Range latest = turns.transitions_of(turn);
  const std::int64_t capacity = turns.capacity();
  const std::int64_t oldest = std::max<std::int64_t>(latest.end - capacity, 0);
  const bool is_open = turn == turn_ && turns.begins_turn(step);

  // An on-policy epoch takes each transition once.
  const std::int64_t* order = nullptr;
  if (turns.schedule.is_on_policy()) {
    const auto [epoch, number] = std::div(step.number - 1, turns.steps_an_epoch());
    order = &order_of(derive(derive(seed, "order"), epoch))[number * turns.batch];
  }
  const std::uint64_t key = derive(derive(seed, "replay"), step.number);
  const std::byte* const ring = state_[transitions_name].data();
  const std::size_t float_bytes = layout_.float_bytes();
  const std::size_t input_bytes = observations * layout_.observation_bytes;
  for (std::int64_t place = places.begin; place < places.end; ++place, inputs += input_bytes, targets += float_bytes) {
    const std::int64_t number =
        oldest +
        (order != nullptr ? order[place] : static_cast<std::int64_t>(derive(key, place) % (latest.end - oldest)));
    const std::byte* row = ring + (number % capacity * layout_.row_bytes());
    if (is_open && number >= latest.begin) {
      const auto [time, environment] = std::div(number - latest.begin, turns.schedule.environments);
      row = new_row(time, environment);
    }
    std::memcpy(targets, row, float_bytes);
    std::memcpy(inputs, row + float_bytes, input_bytes);
  }
}

const std::vector<std::int64_t>& Experience::order_of(std::uint64_t key) {
  if (std::exchange(order_key_, key) == key && !order_.empty()) return order_;
  order_.resize(layout_.turns.capacity());
  std::iota(order_.begin(), order_.end(), 0);
  for (std::size_t i = 1; i < order_.size(); ++i) std::swap(order_[i], order_[derive(key, i) % (i + 1)]);
  return order_;
}

Experience::Means Experience::latest_episodes(std::int64_t turn) const {
  return version_ == state_.version() && recent_.contains(turn) ? recent_.at(turn) : record().means();
}

Experience::Means Experience::EpisodeRecord::means() const {
  const double known = count > 0 ? static_cast<double>(std::min(count, kept)) : std::nan("");
  return {std::accumulate(totals.begin(), totals.end(), 0.0) / known,
          std::accumulate(steps.begin(), steps.end(), 0.0) / known};
}

// By Welford's method.
std::vector<float> Experience::update_normalizer(std::int64_t turn) {
  const std::int64_t width = layout_.normalized;
  auto* const stored = reinterpret_cast<double*>(state_[normalizer_name].data());
  double& count = stored[0];
  const std::span means(stored + 1, width);
  const std::span squares(stored + 1 + width, width);
  const std::byte* const ring = state_[transitions_name].data();
  const std::int64_t capacity = layout_.turns.capacity();
  const Range added = layout_.turns.transitions_of(turn);
  for (std::int64_t number = added.begin; number < added.end; ++number) {
    const auto* const values =
        reinterpret_cast<const float*>(ring + (number % capacity * layout_.row_bytes()) + layout_.float_bytes());
    const double share = 1 / ++count;
    for (std::int64_t i = 0; i < width; ++i) {
      const double off = values[i] - means[i];
      means[i] += off * share;
      squares[i] += off * (values[i] - means[i]);
    }
  }
  state_.changed();
  std::vector<float> statistics(means.begin(), means.end());
  for (const double sum : squares) statistics.push_back(static_cast<float>(std::min<double>(sum / count, FLT_MAX)));
  return statistics;
}

std::uint64_t Experience::digest() const { return content_digest(state_[normalizer_name], record().digest); }

Experience::EpisodeRecord& Experience::record() const {
  return *reinterpret_cast<EpisodeRecord*>(state_[episodes_name].data());
}

}  // namespace troupe::detail
