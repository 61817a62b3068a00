#include "troupe/train/detail/feeder.hpp"

#include <algorithm>
#include <cstring>
#include <future>

#include "troupe/ops/detail/random.hpp"

namespace troupe::detail {
namespace {

constexpr std::size_t most_announced = 64;
constexpr std::size_t bytes_worth_a_thread = std::size_t{16} << 20;
constexpr std::int64_t most_threads = 4;

}  // namespace

Feeder::Feeder(std::shared_ptr<const Recipe> recipe, const Job& job, Backend& backend)
    : recipe_(std::move(recipe)), seed_(job.seed), timeline_(job, recipe_->data.train->size()) {
  for (int i = 0; i < stagings; ++i) {
    stagings_.push_back(backend.make_staging(BatchLayout(*recipe_, *job.train.micro_batch).bytes));
    if (i > 0) idle_.push_back(stagings_.back().get());
  }
  announced_.reserve(most_announced);
  loader_ = std::jthread([this](const std::stop_token& stop) { load_ahead(stop); });
}

void Feeder::announce(MicroBatch micro_batch) {
  std::unique_lock lock(mutex_);
  if (std::ranges::count(announced_, micro_batch, &Announced::micro_batch) > 0) return;
  if (announced_.size() == most_announced) idle_.push_back(take_first(lock).staging);
  announced_.push_back({micro_batch});
  if (!idle_.empty()) changed_.notify_all();
}

void Feeder::feed(MicroBatch micro_batch, const std::function<void(void*)>& use) {
  const auto asked = std::chrono::steady_clock::now();
  std::unique_lock lock(mutex_);
  if (std::ranges::count(announced_, micro_batch, &Announced::micro_batch) == 0) {
    lock.unlock();
    load(*stagings_.front(), micro_batch);
    return hand_over(*stagings_.front(), asked, use);
  }
  for (;;) {
    const Announced first = take_first(lock);
    const bool wanted = first.micro_batch == micro_batch;
    if (wanted && !first.failure) {
      lock.unlock();
      hand_over(*first.staging, asked, use);
      lock.lock();
    }
    idle_.push_back(first.staging);
    changed_.notify_all();
    if (wanted && first.failure) std::rethrow_exception(first.failure);
    if (wanted) return;
  }
}

void Feeder::feed_validation(Range samples, const std::function<void(void*)>& use) {
  const auto asked = std::chrono::steady_clock::now();
  load(*stagings_.front(), *recipe_->data.valid, samples, derive(seed_, "evaluation"),
       [](std::int64_t place) { return place; });
  hand_over(*stagings_.front(), asked, use);
}

Feeder::Announced Feeder::take_first(std::unique_lock<std::mutex>& lock) {
  changed_.notify_all();
  changed_.wait(lock, [&] { return announced_.front().loaded; });
  Announced first = std::move(announced_.front());
  announced_.erase(announced_.begin());
  return first;
}

void Feeder::hand_over(Staging& staging, std::chrono::steady_clock::time_point asked,
                       const std::function<void(void*)>& use) {
  time_waiting_ += std::chrono::steady_clock::now() - asked;
  use(staging.acquire());
  staging.release();
}

void Feeder::load_ahead(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  const auto next = [&] { return std::ranges::find(announced_, false, &Announced::loaded); };
  while (changed_.wait(lock, stop, [&] { return !idle_.empty() && next() != announced_.end(); })) {
    Announced work{.micro_batch = next()->micro_batch, .staging = idle_.front(), .loaded = true};
    idle_.erase(idle_.begin());
    lock.unlock();
    try {
      load(*work.staging, work.micro_batch);
    } catch (...) {
      work.failure = std::current_exception();
    }
    lock.lock();
    *next() = std::move(work);  // Only loaded ones are taken, so it is still the same.
    changed_.notify_all();
  }
}

void Feeder::load(Staging& staging, MicroBatch micro_batch) const {
  const Step step = micro_batch.step;
  load(staging, *recipe_->data.train, timeline_.places(micro_batch), derive(derive(seed_, "training"), step.number),
       [this, step](std::int64_t place) { return timeline_.sample(step, place); });
}

void Feeder::load(Staging& staging, const data::Dataset& samples, Range places, std::uint64_t key,
                  const std::function<std::int64_t(std::int64_t)>& index_at) const {
  const BatchLayout layout(*recipe_, places.size());
  const std::size_t input = recipe_->input.bytes();
  const std::size_t target = recipe_->target.bytes();
  const std::span<std::byte> host = staging.host();
  const RandomCounters counters{key, static_cast<std::uint64_t>(places.begin)};
  std::memcpy(host.data(), &counters, sizeof counters);
  // One core cannot copy a large batch of images as fast as a GPU trains on it.
  const auto shares =
      std::clamp<std::int64_t>(static_cast<std::int64_t>(layout.bytes / bytes_worth_a_thread), 1, most_threads);
  const auto copy_share = [&](std::int64_t share) {
    for (std::int64_t row = share; row < places.size(); row += shares) {
      samples.copy_sample(index_at(places.begin + row), host.subspan(layout.inputs + (row * input), input),
                          host.subspan(BatchLayout::targets + (row * target), target));
    }
  };
  std::vector<std::future<void>> others;
  others.reserve(shares - 1);
  for (std::int64_t share = 1; share < shares; ++share)
    others.push_back(std::async(std::launch::async, copy_share, share));
  copy_share(0);
  for (auto& other : others) other.get();
  staging.send(layout.bytes);
}

}  // namespace troupe::detail
