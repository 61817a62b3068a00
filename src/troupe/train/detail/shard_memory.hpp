#pragma once

#include "troupe/train/detail/executor.hpp"
#include "troupe/train/detail/tracer.hpp"

namespace troupe::detail {

/// Where the shards of a replica's state lie on its device. Under `allreduce` they are slices of flat buffers.
/// Otherwise each has memory of its own, so that one can come or go without moving another.
class ShardMemory {
 public:
  struct Shard {
    bool held = false;
    std::byte* state = nullptr;
    std::byte* compute_copy = nullptr;
    std::byte* moments = nullptr;
    std::byte* average = nullptr;    ///< Of the state, if one is kept.
    std::size_t moments_stride = 0;  ///< The bytes from one of the optimizer's tensors to the next.
    float* gradient = nullptr;
    Memory memory;
    std::vector<Memory> sums;  ///< Of the gradient, under `fully_sharded`. The first is `gradient`.
  };

  /// The slots `gradient`, `totals` and `scalars` must be bound, where the replica has them.
  ShardMemory(Executor& executor, const Tracer& tracer, Job::Strategy strategy, bool training);

  int common() const { return static_cast<int>(shards_.size()) - 1; }
  bool training() const { return training_; }
  const Shard& operator[](int shard) const { return shards_.at(shard); }

  bool has_average() const { return training_ && layout().ema > 0; }

  /// As in Ownership. It changes no state: only which values the slots stand for, and the compute copies follow.
  bool use_average(bool wanted);

  /// The values of a held shard that are in use: its state or its average.
  std::byte* weights(int shard) const { return uses_average_ ? shards_.at(shard).average : shards_.at(shard).state; }

  /// The places of a shard's parameters. The common shard's lie behind the trained ones.
  Range range(int shard) const;

  /// Of a shard's parameters and their optimizer's state.
  DType dtype(int shard) const { return shard == common() ? DType::f32 : tracer_.state_dtype(); }

  /// The shard with this place.
  int at(std::int64_t place) const { return layout().shard_at(place); }

  /// As in Ownership.
  void hold(int shard, int sums);
  void release(int shard);
  std::vector<std::span<float>> memory(int shard) const;
  std::span<float> gradient(int shard, int k) const;
  void refresh(int shard);

  /// The executor's slots, with those of the parameters bound to one shard.
  Executor::Slots slots(int shard) const;

  /// How many updates the optimizer has made: an i32.
  float* updates() const;

 private:
  const Layout& layout() const { return tracer_.layout(); }
  std::size_t copy_bytes(std::int64_t count, DType of) const;
  std::int64_t gradient_size(int shard) const;
  void allocate(int shard);
  void bind_weights();
  std::byte* average_among(const Shard& shard) const;

  Executor& executor_;
  const Tracer& tracer_;
  Job::Strategy strategy_;
  bool training_;
  std::int64_t columns_;  ///< Of the moments.
  bool uses_average_ = false;
  std::vector<Shard> shards_;
  std::map<std::int64_t, std::unique_ptr<Plan>> refreshes_;  ///< By size.
};

}  // namespace troupe::detail
