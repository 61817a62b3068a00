#include "tests/actors/support/toy_replica.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "tests/actors/support/toy_acting.hpp"
#include "troupe/core/detail/hash.hpp"
#include "troupe/core/error.hpp"

namespace troupe::toy {
namespace {

constexpr std::int64_t trained = 3 * Replica::block;
constexpr std::int64_t stride = trained / width;   ///< Between two weights' gradients.
constexpr std::int64_t buffer_size = trained + 2;  ///< The loss and its count come last.
constexpr int shard_count = 6;
constexpr std::int64_t shard_width = width / shard_count;
constexpr std::int64_t shard_size = trained / shard_count;
constexpr std::int64_t first_valid_sample = 1'000'000;
constexpr float unknown = NAN;

float feature(std::int64_t sample, std::int64_t index) {
  return detail::unit_interval(detail::derive(sample, index)) - 0.5F;
}

class ToyReplica final : public Replica, private Ownership {
 public:
  ToyReplica(const Job& job, Options options, float rate, int buffers)
      : timeline_(job, options.train_samples),
        options_(std::move(options)),
        rate_(rate),
        sharding_(job.train.sharding),
        buffers_(fully_sharded() ? 1 : buffers, std::vector<float>(buffer_size)) {
    for (int shard = 0; shard < shard_count; ++shard) shards_.push_back({shard * shard_size, (shard + 1) * shard_size});
    gathered_.fill(unknown);
    if (acts()) tensors_.push_back({"experience", {DType::f32, {1}}, true});
    for (int shard = 0; shard <= shard_count; ++shard) {
      sharding_.has_owners() ? ToyReplica::release(shard) : ToyReplica::hold(shard, 1);
    }
    compute_copy_ = weights_;
  }

  std::span<const Range> buckets() const override { return buckets_; }
  std::int64_t trained_size() const override { return trained; }
  Ownership* ownership() override { return options_.has_ownership ? this : nullptr; }
  Acting* acting() override { return acts() ? &acting_ : nullptr; }
  std::span<float> buffer(int k) override { return buffers_.at(k); }
  void prefetch(MicroBatch micro_batch) override { timeline_.places(micro_batch); }

  void accumulate(MicroBatch micro_batch, Destination destination, const BucketListener& listener) override {
    options_.on_accumulate(micro_batch);
    const std::span<float> sums = buffer(destination.buffer);
    if (!destination.add) {  // As in a traced model, the padding between gradients stays as it is, and is in the norm.
      for (std::int64_t i = 0; i < width; ++i) sums[i * stride] = 0;
      sums[trained] = sums[trained + 1] = 0;
    }
    const Range places = timeline_.places(micro_batch);
    damaged_.clear();
    for (std::int64_t place = places.begin; place < places.end; ++place) {
      const std::int64_t sample = timeline_.sample(micro_batch.step, place);
      if (options_.damaged_samples.contains(sample)) {
        damaged_.push_back({sample, "photo " + std::to_string(sample) + " is damaged"});
        continue;
      }
      const float error = options_.poisoned_samples.contains(sample)
                              ? std::nanf("")
                              : error_of(sample, 1 + acting_.in(micro_batch.step));
      for (std::int64_t i = 0; i < width; ++i) sums[i * stride] += 2 * error * feature(sample, i);
      sums[trained] += error * error;
      sums[trained + 1] += 1;
    }
    for (int bucket = 0; listener && bucket < std::ssize(buckets_); ++bucket) listener(bucket, {});
  }

  std::span<const SampleFault> damaged() const override { return damaged_; }

  Fence clear(int k) override {
    std::ranges::fill(buffer(k), 0.0F);
    return {};
  }

  void add(int into, int from) override {
    std::ranges::transform(buffer(into), buffer(from), buffer(into).begin(), std::plus());
  }

  void measure(Step step) override {
    square(std::array{0, 1, 2, 3, 4, 5});
    measure_from_squares(step);
  }

  StepResult result(Step step) override {
    const auto& [measured, result] = results_[step.number % steps_in_flight];
    detail::ensure(measured == step, "a result is taken in time");
    return result;
  }

  void update(Step step, Range range) override {
    for (std::int64_t i = range.begin / stride; i < range.end / stride && !skipping_; ++i) {
      const float slope = gradient(static_cast<int>(i / shard_width), 0)[i % shard_width * stride];
      momentum_[i] = (0.5F * momentum_[i]) + (slope / gradient(shard_count, 0)[1]);
      weights_[i] -= rate_ * momentum_[i];
      compute_copy_[i] = weights_[i];
    }
    for (std::int64_t i = range.begin / stride; i < range.end / stride; ++i) updated_[i] = &weights_[i];
    if (range.end != buffer_size) return;
    updates_ += skipping_ ? 0 : 1;
    options_.on_update(step, std::exchange(updated_, {}));
  }

  Tally evaluate(Range samples) override {
    double loss = 0;
    std::vector<SampleFault> damaged;
    for (std::int64_t i = samples.begin; i < samples.end; ++i) {
      if (options_.damaged_valid_samples.contains(i)) {
        damaged.push_back({i, "held-out photo " + std::to_string(i) + " is damaged"});
        continue;
      }
      loss += std::pow(error_of(first_valid_sample + i, options_.valid_truth), 2);
    }
    return {samples.size() - std::ssize(damaged), {{"loss", {loss}}}, damaged};
  }

  ReplicaState snapshot() override {
    const auto tensor = [](std::span<const float> values) {
      return HostTensor({DType::f32, {std::ssize(values)}}, std::as_bytes(values));
    };
    ReplicaState state{{{"weights", tensor(weights_)}},
                       {{"momentum", tensor(momentum_)}, {"updates", tensor({&updates_, 1})}}};
    if (acts()) state.optimizer["experience"] = tensor({&acting_.committed, 1});
    return state;
  }

  void restore(const ReplicaState& state) override {
    std::ranges::copy(state.model.at("weights").values<float>(), weights_.begin());
    compute_copy_ = weights_;
    std::ranges::copy(state.optimizer.at("momentum").values<float>(), momentum_.begin());
    updates_ = state.optimizer.at("updates").values<float>()[0];
    if (acts()) acting_.committed = state.optimizer.at("experience").values<float>()[0];
  }

  void synchronize() override {}
  std::chrono::nanoseconds time_waiting_for_data() const override { return {}; }

 private:
  using Weights = std::array<float, width>;

  bool acts() const { return options_.acts_every > 0; }
  bool fully_sharded() const { return sharding_.strategy == Job::Strategy::fully_sharded; }
  static std::span<float> part_of(Weights& all, int shard) {
    return std::span(all).subspan(shard * shard_width, shard_width);
  }

  std::span<const Range> shards() const override { return shards_; }

  void hold(int shard, int sums) override {
    if (!std::exchange(held_[shard], true)) fill(shard, 0);
    sums_[shard].resize(sums, std::vector(shard == shard_count ? 2 : shard_size, unknown));
  }

  void release(int shard) override {
    held_[shard] = false;
    fill(shard, unknown);
    ToyReplica::refresh(shard);
    sums_[shard].clear();
  }

  void fill(int shard, float value) {
    for (const std::span<float> part : memory(shard)) std::ranges::fill(part, value);
  }

  void initialize(std::span<const int> shards, const std::function<void()>& /*progress*/) override {
    for (const int shard : shards) {
      fill(shard, 0);
      refresh(shard);
    }
  }

  std::vector<std::span<float>> memory(int shard) override {
    if (shard == shard_count && acts()) return {{&updates_, 1}, {&acting_.committed, 1}};
    if (shard == shard_count) return {{&updates_, 1}};
    return {part_of(weights_, shard), part_of(momentum_, shard)};
  }

  void refresh(int shard) override {
    if (shard < shard_count) std::ranges::copy(part_of(weights_, shard), part_of(compute_copy_, shard).begin());
  }

  std::uint64_t digest(int shard) override {
    std::uint64_t all = 0;
    for (const std::span<float> part : memory(shard)) {
      for (const float value : part) all = detail::derive(all, std::bit_cast<std::uint32_t>(value));
    }
    return all;
  }

  std::span<const StateTensor> tensors() const override { return tensors_; }

  std::vector<Piece> pieces(int shard) const override {
    constexpr std::int64_t bytes = shard_width * sizeof(float);
    const Range range{shard * bytes, (shard + 1) * bytes};
    if (shard == shard_count && acts()) return {{2, {0, sizeof(float)}}, {3, {0, sizeof(float)}}};
    return shard == shard_count ? std::vector<Piece>{{2, {0, sizeof(float)}}}
                                : std::vector<Piece>{{0, range}, {1, range}};
  }

  std::byte* address(const Piece& piece) {
    return reinterpret_cast<std::byte*>(
               std::array{weights_.data(), momentum_.data(), &updates_, &acting_.committed}[piece.tensor]) +
           piece.bytes.begin;
  }

  void read(std::span<const HostPiece> pieces) override {
    for (const auto& [piece, memory] : pieces) std::memcpy(memory.data(), address(piece), memory.size());
  }

  void write(std::span<const HostPiece> pieces) override {
    for (const auto& [piece, memory] : pieces) std::memcpy(address(piece), memory.data(), memory.size());
  }

  std::span<float> gradient(int shard, int k) override {
    if (fully_sharded()) return sums_[shard].at(k);
    return buffer(0).subspan(shard * shard_size, shard == shard_count ? 2 : shard_size);
  }

  std::span<float> square(std::span<const int> shards) override {
    squares_.fill(0);
    for (const int shard : shards) {
      for (std::int64_t i = 0; i < shard_width; ++i) {
        for (const float gradient_or_padding : gradient(shard, 0).subspan(i * stride, 2)) {
          part_of(squares_, shard)[i] += gradient_or_padding * gradient_or_padding;
        }
      }
    }
    return squares_;
  }

  void measure_from_squares(Step step) override {
    const float squares = std::accumulate(squares_.begin(), squares_.end(), 0.0F);
    const std::span<const float> totals = gradient(shard_count, 0);
    skipping_ = !std::isfinite(squares);
    results_[step.number % steps_in_flight] = {
        step, {totals[0] / totals[1], std::sqrt(squares) / totals[1], rate_, skipping_}};
  }

  Exchange gathering(int first, int end) {
    Exchange exchange{.data = gathered_};
    for (int shard = first; shard < end; ++shard) {
      exchange.parts.push_back(
          {shard, {shard * shard_width, (shard + 1) * shard_width}, part_of(compute_copy_, shard)});
    }
    return exchange;
  }

  Exchange reducing(int first, int end) {
    Exchange exchange{Exchange::Kind::reduce_gradients, buffer(0)};
    for (int shard = first; shard < end; ++shard) {
      exchange.parts.push_back({shard, {shard * shard_size, std::min((shard + 1) * shard_size, buffer_size)}});
    }
    return exchange;
  }

  std::vector<Exchange> gather_all() override { return {gathering(0, shard_count)}; }
  void begin_training(std::optional<MicroBatch> micro_batch) override { pass_ = {true, micro_batch}; }
  void begin_evaluation(Range samples) override { pass_ = {false, {}, samples}; }

  Pause resume() override {
    switch (pass_.pauses++) {
      case 0:
        return {.exchanges = {gathering(0, 4), gathering(4, shard_count)}, .may_remain = 1};
      case 1:
        return {};
      default:
        clear(0);
        if (pass_.micro_batch) accumulate(*pass_.micro_batch, {}, {});
        pass_.result = {pass_.training ? Tally() : evaluate(pass_.samples), std::isfinite(buffer(0)[trained])};
        gathered_.fill(unknown);
        if (!pass_.training) return {.last = true};
        return {.exchanges = {reducing(shard_count, shard_count + 1), reducing(0, 4), reducing(4, shard_count)},
                .last = true};
    }
  }

  PassResult end_pass() override { return pass_.result; }

  /// The truth has all weights equal.
  float error_of(std::int64_t sample, float truth = 1) const {
    const Weights& weights = sharding_.has_owners() ? gathered_ : compute_copy_;
    float error = 0;
    for (std::int64_t i = 0; i < width; ++i) error += (weights[i] - truth) * feature(sample, i);
    return error;
  }

  Timeline timeline_;
  Options options_;
  ToyActing acting_{options_, [this](std::int64_t sample) { return error_of(sample); }};
  float rate_;
  Job::Sharding sharding_;
  std::array<Range, 2> buckets_{{{0, 2 * block}, {2 * block, buffer_size}}};
  std::vector<Range> shards_;
  std::vector<StateTensor> tensors_{{"weights", {DType::f32, {width}}},
                                    {"momentum", {DType::f32, {width}}, true},
                                    {"updates", {DType::f32, {1}}, true}};
  std::vector<std::vector<float>> buffers_;
  Weights weights_{};
  Weights compute_copy_{};
  Weights momentum_{};
  float updates_ = 0;
  std::array<bool, shard_count + 1> held_{};
  std::array<std::vector<std::vector<float>>, shard_count + 1> sums_;
  Weights gathered_{};
  Weights squares_{};
  std::map<std::int64_t, float*> updated_;
  std::array<std::pair<Step, StepResult>, steps_in_flight> results_;
  std::vector<SampleFault> damaged_;
  bool skipping_ = false;

  struct {
    bool training = false;
    std::optional<MicroBatch> micro_batch;
    Range samples;
    int pauses = 0;
    PassResult result;
  } pass_;
};

}  // namespace

std::unique_ptr<Replica> make_toy_replica(const Job& job, Options options, float rate, int buffers) {
  return std::make_unique<ToyReplica>(job, std::move(options), rate, buffers);
}

}  // namespace troupe::toy
