#include "troupe/train/detail/feeder.hpp"

#include <algorithm>
#include <cstring>
#include <map>

#include "troupe/ops/detail/random.hpp"

namespace troupe::detail {
namespace {

constexpr std::size_t most_announced = 64;

int pool_size(const Recipe& recipe, std::int64_t samples, int threads) {
  if (recipe.data.train->costly() || (recipe.data.valid && recipe.data.valid->costly())) {
    return static_cast<int>(std::min<std::int64_t>(threads, samples));
  }
  // One core cannot copy a large batch of images as fast as a GPU trains on it.
  constexpr std::size_t bytes_worth_a_thread = std::size_t{16} << 20;
  const auto copiers = std::clamp<std::size_t>(BatchLayout(recipe, samples).bytes / bytes_worth_a_thread, 1, 4);
  return std::min(threads, static_cast<int>(copiers));
}

/// Moves the other rows together, into the form of a micro-batch of just those.
void drop_rows(const Recipe& recipe, std::byte* batch, std::int64_t rows,
               const std::map<std::int64_t, SampleFault>& dropped) {
  const auto close_gaps = [&](std::size_t from, std::size_t to, std::size_t row_bytes) {
    for (std::int64_t row = 0; row < rows; ++row, from += row_bytes) {
      if (dropped.contains(row)) continue;
      std::memmove(batch + to, batch + from, row_bytes);
      to += row_bytes;
    }
  };
  close_gaps(BatchLayout::targets, BatchLayout::targets, recipe.target.bytes());
  close_gaps(BatchLayout(recipe, rows).inputs, BatchLayout(recipe, rows - std::ssize(dropped)).inputs,
             recipe.input.bytes());
}

}  // namespace

Feeder::Feeder(std::shared_ptr<const Recipe> recipe, const Job& job, Backend& backend, int threads)
    : recipe_(std::move(recipe)),
      seed_(job.seed),
      timeline_(job, recipe_->data.train->size()),
      pool_(pool_size(*recipe_, *job.train.micro_batch, threads)) {
  for (int i = 0; i < stagings; ++i) {
    stagings_.push_back(backend.make_staging(BatchLayout(*recipe_, *job.train.micro_batch).bytes));
    if (i > 0) idle_.push_back(stagings_.back().get());
  }
  announced_.reserve(most_announced);
  loader_ = std::jthread([this](const std::stop_token& stop) { load_ahead(stop); });
}

std::vector<SampleFault> Feeder::feed_validation(Range samples, const Use& use) {
  if (const data::Dataset& valid = *recipe_->data.valid; valid.costly()) {
    const Range next{samples.end, std::min(samples.end + samples.size(), valid.size())};
    place(samples);
    if (next.size() > 0) place(next);
  }
  return deliver(samples, use);
}

void Feeder::place(Order order) {
  std::unique_lock lock(mutex_);
  if (std::ranges::count(announced_, order, &Announced::order) > 0) return;
  if (announced_.size() == most_announced) idle_.push_back(take_first(lock).staging);
  announced_.push_back({order});
  if (!idle_.empty()) changed_.notify_all();
}

std::vector<SampleFault> Feeder::deliver(Order order, const Use& use) {
  const auto asked = std::chrono::steady_clock::now();
  std::unique_lock lock(mutex_);
  if (std::ranges::count(announced_, order, &Announced::order) == 0) {
    lock.unlock();
    Contents contents = load(*stagings_.front(), order);
    hand_over(*stagings_.front(), contents.size, asked, use);
    return std::move(contents.damaged);
  }
  for (;;) {
    Announced first = take_first(lock);
    const bool wanted = first.order == order;
    if (wanted && !first.failure) {
      lock.unlock();
      hand_over(*first.staging, first.contents.size, asked, use);
      lock.lock();
    }
    idle_.push_back(first.staging);
    changed_.notify_all();
    if (wanted && first.failure) std::rethrow_exception(first.failure);
    if (wanted) return std::move(first.contents.damaged);
  }
}

Feeder::Announced Feeder::take_first(std::unique_lock<std::mutex>& lock) {
  changed_.notify_all();
  changed_.wait(lock, [&] { return announced_.front().loaded; });
  Announced first = std::move(announced_.front());
  announced_.erase(announced_.begin());
  return first;
}

void Feeder::hand_over(Staging& staging, const BatchSize& size, std::chrono::steady_clock::time_point asked,
                       const Use& use) {
  time_waiting_ += std::chrono::steady_clock::now() - asked;
  if (size.samples == 0) return;
  use(staging.acquire(), size);
  staging.release();
}

void Feeder::load_ahead(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  const auto next = [&] { return std::ranges::find(announced_, false, &Announced::loaded); };
  while (changed_.wait(lock, stop, [&] { return !idle_.empty() && next() != announced_.end(); })) {
    Announced work{.order = next()->order, .staging = idle_.front(), .loaded = true};
    idle_.erase(idle_.begin());
    lock.unlock();
    try {
      work.contents = load(*work.staging, work.order);
    } catch (...) {
      work.failure = std::current_exception();
    }
    lock.lock();
    *next() = std::move(work);  // Only loaded ones are taken, so it is still the same.
    changed_.notify_all();
  }
}

Feeder::Contents Feeder::load(Staging& staging, Order order) {
  const auto* const training = std::get_if<MicroBatch>(&order);
  const Range places = training ? timeline_.places(*training) : std::get<Range>(order);
  const BatchLayout layout(*recipe_, places.size());
  const std::size_t input_bytes = recipe_->input.bytes();
  const std::size_t target_bytes = recipe_->target.bytes();
  const std::span<std::byte> host = staging.host();
  const auto of_step = [&](std::string_view stream) { return derive(derive(seed_, stream), training->step.number); };
  const RandomCounters counters{training ? of_step("training") : derive(seed_, "evaluation"),
                                static_cast<std::uint64_t>(places.begin)};
  std::memcpy(host.data(), &counters, sizeof counters);
  if (collector_ != nullptr) {
    collector_->make_samples(std::get<MicroBatch>(order).step, places, host.subspan(layout.inputs),
                             host.subspan(BatchLayout::targets));
    staging.send(layout.bytes);
    return {places.size()};
  }
  const std::uint64_t augmentation = training ? of_step("augmentation") : 0;
  const std::uint64_t epoch_key = training ? derive(derive(seed_, "epoch"), timeline_.epoch(training->step)) : 0;
  std::map<std::int64_t, SampleFault> damaged;  // By row.
  std::mutex noting;
  const auto copy_row = [&](std::int64_t row) {
    const std::int64_t at = places.begin + row;
    const auto input = host.subspan(layout.inputs + (row * input_bytes), input_bytes);
    const auto target = host.subspan(BatchLayout::targets + (row * target_bytes), target_bytes);
    const std::int64_t index = training ? timeline_.sample(training->step, at) : at;
    try {
      if (!training) return recipe_->data.valid->copy_sample(index, input, target);
      recipe_->data.train->copy_drawn({index, derive(augmentation, at), epoch_key}, input, target);
    } catch (const data::DamagedSample& error) {
      const std::scoped_lock lock(noting);
      damaged[row] = {index, error.what()};
    }
  };
  pool_.for_each(places.size(), std::cref(copy_row));
  if (!damaged.empty()) drop_rows(*recipe_, host.data(), places.size(), damaged);
  Contents contents{places.size() - std::ssize(damaged)};
  for (auto& [row, damage] : damaged) contents.damaged.push_back(std::move(damage));
  if (recipe_->packing) {
    const std::span<std::byte> inputs = host.subspan(BatchLayout(*recipe_, contents.size).inputs);
    const HostTensor packed = recipe_->packing.pack(inputs, contents.size.samples);
    std::ranges::copy(packed.bytes(), inputs.begin());
    contents.size.packed = packed.type().shape;
  }
  staging.send(BatchLayout(*recipe_, contents.size).bytes);
  return contents;
}

}  // namespace troupe::detail
