#include "troupe/train/detail/shard_memory.hpp"

#include <utility>

namespace troupe::detail {

ShardMemory::ShardMemory(Executor& executor, const Tracer& tracer, Job::Strategy strategy, bool training)
    : executor_(executor),
      tracer_(tracer),
      strategy_(strategy),
      training_(training),
      columns_(training ? layout().moment_columns : 0),
      shards_(layout().shards.size() + 1) {
  const bool flat = strategy == Job::Strategy::allreduce;
  const std::size_t common_bytes = layout().common_size * sizeof(float);
  executor.add_slot(slot::common, (has_average() ? 2 : 1) * common_bytes);
  executor.add_slot(slot::common_copy, copy_bytes(layout().common_size, DType::f32));
  shards_.back() = {.held = flat,
                    .state = executor.at(slot::common),
                    .compute_copy = executor.at(slot::common_copy),
                    .average = has_average() ? executor.at(slot::common) + common_bytes : nullptr,
                    .gradient = executor.at<float>(slot::totals)};
  if (!flat) return;

  const DType dtype = tracer.state_dtype();
  const std::size_t bytes = layout().trained_size * size_of(dtype);
  executor.add_slot(slot::state, bytes);
  executor.add_slot(slot::compute_copy, copy_bytes(layout().trained_size, dtype));
  executor.add_slot(slot::moments, columns_ * bytes);
  for (int shard = 0; shard < common(); ++shard) {
    const std::int64_t begin = range(shard).begin;
    shards_[shard] = {.held = true,
                      .state = executor.at(slot::state) + (begin * size_of(dtype)),
                      .compute_copy = executor.at(slot::compute_copy) + copy_bytes(begin, dtype),
                      .moments = executor.at(slot::moments) + (columns_ > 0 ? begin * size_of(dtype) : 0),
                      .moments_stride = bytes};
    shards_[shard].average = average_among(shards_[shard]);
  }
  bind_weights();
}

bool ShardMemory::use_average(bool wanted) {
  if (!has_average() || std::exchange(uses_average_, wanted) == wanted) return false;
  bind_weights();
  for (int shard = 0; shard <= common(); ++shard) {
    if (shards_[shard].held) refresh(shard);
  }
  return true;
}

void ShardMemory::bind_weights() {
  executor_.bind(slot::common, weights(common()));
  if (strategy_ != Job::Strategy::allreduce || common() == 0) return;
  executor_.bind(slot::state, weights(0));
  if (tracer_.state_dtype() == DType::bf16) executor_.bind(slot::compute_copy, weights(0));
}

std::byte* ShardMemory::average_among(const Shard& shard) const {
  return has_average() ? shard.moments + ((columns_ - 1) * shard.moments_stride) : nullptr;
}

Range ShardMemory::range(int shard) const {
  const std::int64_t trained = layout().trained_size;
  return shard == common() ? Range{trained, trained + layout().common_size} : layout().shards.at(shard);
}

void ShardMemory::hold(int shard, int sums) {
  Shard& held = shards_.at(shard);
  if (!held.held) {
    if (held.state == nullptr) allocate(shard);
    for (const std::span<float> part : memory(shard)) executor_.backend().fill(part.data(), {}, part.size_bytes());
    held.held = true;
  }
  if (strategy_ != Job::Strategy::fully_sharded) return;
  if (sums < std::ssize(held.sums)) executor_.backend().synchronize();
  held.sums.resize(sums);
  for (int k = shard == common() ? 1 : 0; k < sums; ++k) {
    if (!held.sums[k]) held.sums[k] = executor_.zeroed(gradient_size(shard) * sizeof(float));
  }
  if (shard != common()) held.gradient = reinterpret_cast<float*>(held.sums.front().get());
}

void ShardMemory::allocate(int shard) {
  Shard& held = shards_[shard];
  const std::int64_t size = range(shard).size();
  const std::size_t bytes = size * size_of(dtype(shard));
  held.memory = executor_.backend().allocate(((1 + columns_) * bytes) + copy_bytes(size, dtype(shard)));
  held.state = held.memory.get();
  held.moments = held.state + bytes;
  held.moments_stride = bytes;
  held.average = average_among(held);
  held.compute_copy = held.moments + (columns_ * bytes);
  if (strategy_ != Job::Strategy::fully_sharded)
    held.gradient = executor_.at<float>(slot::gradient) + range(shard).begin;
}

void ShardMemory::release(int shard) {
  Shard& held = shards_.at(shard);
  held.held = false;
  if (!held.memory) return;
  executor_.backend().synchronize();
  held = {};
}

std::vector<std::span<float>> ShardMemory::memory(int shard) const {
  const Shard& held = shards_.at(shard);
  ensure(held.state != nullptr, "only a shard that is held has memory");
  const std::size_t floats = range(shard).size() * size_of(dtype(shard)) / sizeof(float);
  std::vector<std::span<float>> parts{{reinterpret_cast<float*>(held.state), floats}};
  for (std::int64_t k = 0; k < columns_ && shard != common(); ++k) {
    parts.emplace_back(reinterpret_cast<float*>(held.moments + (k * held.moments_stride)), floats);
  }
  if (shard == common() && has_average()) parts.emplace_back(reinterpret_cast<float*>(held.average), floats);
  if (shard == common() && training_) parts.emplace_back(updates(), 1);
  return parts;
}

std::span<float> ShardMemory::gradient(int shard, int k) const {
  const Shard& held = shards_.at(shard);
  float* const sum = k == 0 ? held.gradient : reinterpret_cast<float*>(held.sums.at(k).get());
  ensure(sum != nullptr, "only a shard that is held has a gradient");
  return {sum, static_cast<std::size_t>(gradient_size(shard))};
}

void ShardMemory::refresh(int shard) {
  const std::int64_t size = range(shard).size();
  if (copy_bytes(size, dtype(shard)) == 0) return;
  std::unique_ptr<Plan>& plan = refreshes_[size];
  if (!plan) plan = executor_.plan(tracer_.refresh_compute_copy(size));
  plan->run(slots(shard), plan->whole());
}

Executor::Slots ShardMemory::slots(int shard) const {
  const Shard& held = shards_.at(shard);
  return executor_.slots({{slot::state, weights(shard)},
                          {slot::compute_copy, held.compute_copy},
                          {slot::moments, held.moments},
                          {slot::gradient, held.gradient}});
}

float* ShardMemory::updates() const {
  return reinterpret_cast<float*>(executor_.at(slot::scalars) + offsetof(Scalars, updates));
}

std::size_t ShardMemory::copy_bytes(std::int64_t count, DType of) const {
  return tracer_.has_compute_copy() && of == DType::f32 ? count * size_of(DType::bf16) : 0;
}

std::int64_t ShardMemory::gradient_size(int shard) const {
  return shard == common() ? layout().gradient_size - layout().trained_size : range(shard).size();
}

}  // namespace troupe::detail
