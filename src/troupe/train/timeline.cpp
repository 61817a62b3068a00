#include "troupe/train/timeline.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "troupe/core/detail/permutation.hpp"
#include "troupe/core/error.hpp"

namespace troupe {

Timeline::Timeline(const Job& job, std::int64_t train_samples)
    : seed_(detail::derive(job.seed, "order")),
      train_samples_(train_samples),
      batch_(job.train.batch),
      micro_batch_(job.train.micro_batch.value_or(0)) {
  detail::ensure(batch_ > 0 && micro_batch_ > 0, "a timeline's job has a batch and a micro-batch");
  if (train_samples <= 0) throw InputError("the data has no samples to train on");
  steps_per_epoch_ = job.train.drop_last ? train_samples / batch_ : ((train_samples - 1) / batch_) + 1;
  if (steps_per_epoch_ == 0) {
    throw InputError(
        fmt::format("train.drop_last leaves no step, since train.batch is {} and there are only {} samples to train on",
                    batch_, train_samples));
  }
  if (!job.train.steps && job.train.epochs > Job::most_steps / steps_per_epoch()) {
    throw InputError(fmt::format("train.epochs is {}, which makes more than the limit of {} steps", job.train.epochs,
                                 Job::most_steps));
  }
  last_step_ = {job.train.steps ? *job.train.steps : job.train.epochs * steps_per_epoch()};
}

std::int64_t Timeline::epoch(Step step) const { return std::max<std::int64_t>(step.number - 1, 0) / steps_per_epoch(); }

std::int64_t Timeline::samples_before(Step step) const {
  detail::ensure(step.number >= 1, "steps count from 1");
  return (step.number - 1) % steps_per_epoch() * batch_;
}

std::int64_t Timeline::samples(Step step) const { return std::min(batch_, train_samples_ - samples_before(step)); }

std::int64_t Timeline::micro_batches(Step step) const { return ((samples(step) - 1) / micro_batch_) + 1; }

Range Timeline::places(MicroBatch micro_batch) const {
  detail::ensure(micro_batch.index >= 0 && micro_batch.index < micro_batches(micro_batch.step),
                 "a micro-batch lies within its step");
  const std::int64_t begin = micro_batch.index * micro_batch_;
  return {begin, std::min(begin + micro_batch_, samples(micro_batch.step))};
}

std::int64_t Timeline::sample(Step step, std::int64_t place) const {
  detail::ensure(place >= 0 && place < samples(step), "a place lies within its step's batch");
  return detail::shuffled(detail::derive(seed_, epoch(step)), train_samples_, samples_before(step) + place);
}

}  // namespace troupe
