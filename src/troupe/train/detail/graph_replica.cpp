#include "troupe/train/detail/graph_replica.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "troupe/core/detail/hash.hpp"
#include "troupe/metrics/detail/mistakes.hpp"
#include "troupe/train/detail/feeder.hpp"
#include "troupe/train/detail/inference.hpp"
#include "troupe/train/detail/sharded_passes.hpp"
#include "troupe/train/detail/state_pieces.hpp"
#include "troupe/train/detail/updates.hpp"

namespace troupe::detail {
namespace {

/// For each bucket, the number of instructions after which it, and all before it, are neither written nor read: a
/// gradient that was computed in the buffer may be the input of others.
std::vector<int> bucket_ends(const Program& program, std::span<const Range> buckets) {
  std::vector<int> ends(buckets.size());
  for (int position = 0; position < std::ssize(program.instructions); ++position) {
    const auto note = [&](const Operand& operand) {
      if (program.values[operand.value].slot != slot::gradient) return;
      const auto bucket = std::ranges::upper_bound(buckets, operand.view.offset, {}, &Range::end);
      std::fill(ends.begin() + (bucket - buckets.begin()), ends.end(), position + 1);
    };
    std::ranges::for_each(program.instructions[position].inputs, note);
    std::ranges::for_each(program.instructions[position].outputs, note);
  }
  return ends;
}

class GraphReplica final : public Replica, private Ownership {
 public:
  GraphReplica(std::shared_ptr<const Recipe> recipe, const Job& job, const ReplicaOptions& options)
      : recipe_(std::move(recipe)),
        timeline_(job, recipe_->data.train->size()),
        strategy_(options.training && job.train.sharding.has_owners() ? job.train.sharding.strategy
                                                                      : Job::Strategy::allreduce),
        executor_(make_backend(options.device, {.threads = options.threads, .deterministic = job.train.exact})),
        tracer_(recipe_, job, options.device),
        feeder_(recipe_, job, backend(), options.data_threads),
        buffers_(options.training ? make_buffers(options.buffers) : std::vector<Memory>()),
        shards_(executor_, tracer_, strategy_, options.training),
        on_host_(options.training && recipe_->collection ? recipe_->collection->state : decltype(Collection::state)(),
                 backend(), options.device),
        pieces_(executor_, tracer_, shards_, on_host_, options.data_threads),
        weights_{executor_, layout(), tracer_.device(),
                 [this](std::span<const Assignment> all) { return relocated(tracer_.finish(all)); }} {
    pieces_.load_frozen();
    if (options.training) prepare_training(job);
    if (recipe_->collection) {
      const auto refresh_copy = [this] { shards_.refresh(shards_.common()); };
      collector_ = recipe_->collection->make({weights_, recipe_->data, timeline_, job.seed, *job.train.micro_batch,
                                              on_host_, options.progress, options.may_break_off, refresh_copy});
      feeder_.take_from(*collector_);
    }
    if (strategy_ != Job::Strategy::allreduce) return;
    std::vector<int> all(shards_.common() + 1);
    std::iota(all.begin(), all.end(), 0);
    pieces_.initialize(all, [] {});
  }

  std::span<const Range> buckets() const override { return layout().buckets; }
  std::int64_t cut_before(std::int64_t place) const override { return layout().cut_before(place); }
  std::int64_t trained_size() const override { return layout().trained_size; }
  Ownership* ownership() override { return this; }
  Acting* acting() override { return collector_ ? collector_->acting() : nullptr; }

  std::span<float> buffer(int k) override {
    return {reinterpret_cast<float*>(buffers_.at(k).get()), static_cast<std::size_t>(layout().gradient_size)};
  }

  void prefetch(MicroBatch micro_batch) override { feeder_.announce(micro_batch); }

  void accumulate(MicroBatch micro_batch, Destination destination, const BucketListener& listener) override {
    use_average(false);
    const auto run = [&](void* batch, const BatchSize& size) {
      const Training& training = training_plan(size, destination.add);
      const auto slots = executor_.slots({{slot::batch, batch}, {slot::gradient, buffer(destination.buffer).data()}});
      if (!listener) return training.plan->replay(slots, training.plan->whole());
      for (int bucket = 0, begin = 0; const int end : training.bucket_ends) {
        training.plan->replay(slots, {std::exchange(begin, end), end});
        listener(bucket, fence(*events_[bucket]));
        ++bucket;
      }
    };
    damaged_ = feeder_.feed(micro_batch, std::cref(run));
    if (std::ssize(damaged_) < timeline_.places(micro_batch).size()) return;
    const Fence done = destination.add ? fence(*events_.back()) : clear(destination.buffer);
    for (int bucket = 0; listener && bucket < std::ssize(buckets()); ++bucket) listener(bucket, done);
  }

  std::span<const SampleFault> damaged() const override { return damaged_; }

  Fence clear(int k) override {
    backend().fill(buffer(k).data(), std::byte{0}, buffer(k).size_bytes());
    return fence(*events_.back());
  }

  void add(int into, int from) override {
    if (!add_) add_ = executor_.plan(tracer_.add_gradients());
    add_->run(executor_.slots({{slot::gradient, buffer(into).data()}, {slot::other_gradient, buffer(from).data()}}),
              add_->whole());
  }

  void measure(Step step) override { updates_->measure(step, /*from_squares=*/false); }

  void update(Step step, Range range) override {
    use_average(false);
    updates_->update(range, learning_rate(step));
  }

  StepResult result(Step step) override {
    StepResult result = updates_->result(step, learning_rate(step));
    if (collector_) std::ranges::copy(collector_->figures(step), std::back_inserter(result.figures));
    return result;
  }

  Tally evaluate(Range samples) override {
    use_average(true);
    if (collector_) return collector_->evaluate(samples);
    Tally tally;
    BatchSize evaluated;
    tally.damaged = feeder_.feed_validation(samples, [&](void* batch, const BatchSize& intact) {
      Evaluation& evaluation = evaluations_[evaluated = intact];
      if (!evaluation.plan) evaluation.plan = executor_.plan(relocated(trace_evaluation(intact)));
      evaluation.plan->replay(executor_.slots({{slot::batch, batch}, {slot::results, evaluation.results.get()}}),
                              evaluation.plan->whole());
    });
    return with_sums(std::move(tally), evaluated);
  }

  std::optional<std::vector<std::string>> answer_prompts(bool afresh) override {
    if (!recipe_->prompts.begin || strategy_ == Job::Strategy::fully_sharded) return std::vector<std::string>();
    use_average(true);
    if (afresh) {
      answering_ = {};  // Any that was broken off gives up its cache first.
      answering_ = recipe_->prompts.begin(weights_);
    }
    auto answers = answering_();
    if (answers) answering_ = {};
    return answers;
  }

  ReplicaState snapshot() override { return pieces_.snapshot(); }
  void restore(const ReplicaState& state) override { pieces_.restore(state); }
  void synchronize() override { backend().synchronize(); }
  std::chrono::nanoseconds time_waiting_for_data() const override { return feeder_.time_waiting(); }

 private:
  struct Training {
    std::unique_ptr<Plan> plan;
    std::vector<int> bucket_ends;
  };

  struct Evaluation {
    std::unique_ptr<Plan> plan;
    std::vector<std::vector<TensorType>> types;
    std::size_t bytes = 0;
    Memory results;
  };

  // Ownership

  std::span<const Range> shards() const override { return layout().shards; }
  void hold(int shard, int sums) override { shards_.hold(shard, sums); }
  std::span<const StateTensor> tensors() const override { return pieces_.tensors(); }
  std::vector<Piece> pieces(int shard) const override { return pieces_.pieces(shard); }
  void read(std::span<const HostPiece> pieces) override { pieces_.read(pieces); }
  void write(std::span<const HostPiece> pieces) override { pieces_.write(pieces); }
  std::span<float> gradient(int shard, int k) override { return shards_.gradient(shard, k); }
  std::span<float> square(std::span<const int> shards) override { return updates_->square(shards); }
  void measure_from_squares(Step step) override { updates_->measure(step, /*from_squares=*/true); }
  bool use_average(bool wanted) override { return shards_.use_average(wanted); }
  Pause resume() override { return passes_->resume(); }

  void initialize(std::span<const int> shards, const std::function<void()>& progress) override {
    pieces_.initialize(shards, progress);
  }

  void release(int shard) override {
    shards_.release(shard);
    if (shard == common()) on_host_.clear();
  }

  std::vector<std::span<float>> memory(int shard) override {
    std::vector<std::span<float>> parts = shards_.memory(shard);
    if (shard == common() && !on_host_.empty()) parts.push_back(on_host_.on_device());
    return parts;
  }

  void refresh(int shard) override {
    shards_.refresh(shard);
    if (shard == common()) on_host_.refresh();
  }

  std::uint64_t digest(int shard) override {
    std::uint64_t all = shard == common() && collector_ ? collector_->digest() : 0;
    for (const std::span<float> part : shards_.memory(shard)) all = derive(all, backend().digest(part));
    return all;
  }

  std::vector<Exchange> gather_all() override {
    std::vector<Exchange> exchanges;
    for (std::byte* place = executor_.at(slot::gathered); const WeightGroup& group : groups_->all()) {
      exchanges.push_back(gathering(group, place, shards_));
      place += group.bytes();
    }
    return exchanges;
  }

  void begin_training(std::optional<MicroBatch> micro_batch) override {
    pass_tally_ = {};
    pass_evaluates_ = {};
    BatchSize size;
    damaged_ = micro_batch ? feeder_.feed(*micro_batch, keeping_batch(size)) : std::vector<SampleFault>();
    passes_->prepare(true, size, [&] { return tracer_.accumulate(size, false); });
    passes_->begin(true, size, nullptr);
  }

  void begin_evaluation(Range samples) override {
    pass_tally_ = {};
    BatchSize& intact = pass_evaluates_ = {};
    if (samples.size() > 0) pass_tally_.damaged = feeder_.feed_validation(samples, keeping_batch(intact));
    passes_->prepare(false, intact, [&] { return trace_evaluation(intact); });
    passes_->begin(false, intact, evaluations_[intact].results.get());
  }

  PassResult end_pass() override {
    PassResult result = passes_->end();
    result.tally = with_sums(std::move(pass_tally_), pass_evaluates_);
    return result;
  }

  /// A pass outlasts the call in which the feeder lends a micro-batch.
  Feeder::Use keeping_batch(BatchSize& size) {
    return [this, &size](void* batch, const BatchSize& intact) {
      backend().copy(executor_.at(slot::batch), batch, BatchLayout(*recipe_, size = intact).bytes);
    };
  }

  // Plans

  Backend& backend() const { return executor_.backend(); }
  const Layout& layout() const { return tracer_.layout(); }
  double learning_rate(Step step) const { return recipe_->schedule(step, timeline_.last_step()); }
  Program relocated(Program program) const {
    return groups_ ? groups_->relocate(std::move(program)) : std::move(program);
  }

  static Fence fence(Event& event) {
    event.record();
    return {event.handle()};
  }

  std::vector<Memory> make_buffers(int count) {
    executor_.add_slot(slot::scalars, sizeof(Scalars));
    if (strategy_ == Job::Strategy::fully_sharded) {
      executor_.add_slot(slot::totals, (layout().gradient_size - trained_size()) * sizeof(float));
      return {};
    }
    std::vector<Memory> buffers(count);
    for (Memory& buffer : buffers) buffer = executor_.zeroed(layout().gradient_size * sizeof(float));
    executor_.bind(slot::gradient, buffers.front().get());
    executor_.bind(slot::totals, executor_.at<float>(slot::gradient) + trained_size());
    return buffers;
  }

  void prepare_training(const Job& job) {
    updates_.emplace(executor_, tracer_, shards_, strategy_);
    if (strategy_ != Job::Strategy::allreduce) {
      const FullPrograms full(tracer_, *recipe_, job);
      groups_.emplace(layout(), std::initializer_list{&full.training, &full.evaluation});
      if (strategy_ == Job::Strategy::fully_sharded) {
        executor_.add_slot(slot::batch, BatchLayout(*recipe_, *job.train.micro_batch).bytes);
        passes_.emplace(executor_, layout(), shards_, *groups_, full);
        return;
      }
      executor_.add_slot(slot::gathered, groups_->bytes());
    }
    for (std::size_t i = 0; i <= layout().buckets.size(); ++i) events_.push_back(backend().make_event());
    const std::int64_t samples = timeline_.places({Step{1}, 0}).size();
    training_plan(samples, false);
    if (timeline_.micro_batches(Step{1}) > 1 && !job.train.exact) training_plan(samples, true);
  }

  const Training& training_plan(const BatchSize& size, bool add) {
    Training& training = training_[{size, add}];
    if (!training.plan) {
      training.plan = executor_.plan(relocated(tracer_.accumulate(size, add)));
      training.bucket_ends = bucket_ends(training.plan->program(), buckets());
    }
    return training;
  }

  /// Also makes room for its results.
  Program trace_evaluation(const BatchSize& size) {
    auto [program, types, bytes] = tracer_.evaluate(size);
    evaluations_[size] = {nullptr, std::move(types), bytes, executor_.zeroed(bytes)};
    return std::move(program);
  }

  /// Waits for the evaluation of a micro-batch.
  Tally with_sums(Tally tally, const BatchSize& size) {
    tally.samples = size.samples;
    if (tally.samples == 0) return tally;
    const Evaluation& evaluation = evaluations_.at(size);
    std::vector<std::byte> results(evaluation.bytes);
    backend().download(results, evaluation.results.get());

    std::span<const std::byte> rest = results;
    for (std::size_t i = 0; const Metric& metric : recipe_->metrics) {
      std::vector<HostTensor> values;
      for (const TensorType& type : evaluation.types[i++]) {
        values.emplace_back(type, std::exchange(rest, rest.subspan(type.bytes())).first(type.bytes()));
      }
      add_to_tally(tally, metric, values);
    }
    return tally;
  }

  std::shared_ptr<const Recipe> recipe_;
  Timeline timeline_;
  Job::Strategy strategy_;
  Executor executor_;
  Tracer tracer_;
  Feeder feeder_;
  std::vector<Memory> buffers_;
  ShardMemory shards_;
  HostState on_host_;
  StatePieces pieces_;
  Inference weights_;
  std::unique_ptr<Collector> collector_;
  std::optional<Updates> updates_;
  std::optional<WeightGroups> groups_;
  std::optional<ShardedPasses> passes_;

  std::vector<SampleFault> damaged_;
  Tally pass_tally_;
  BatchSize pass_evaluates_;
  std::vector<std::unique_ptr<Event>> events_;  ///< One a bucket, and one for `clear`.
  std::map<std::pair<BatchSize, bool>, Training> training_;
  std::map<BatchSize, Evaluation> evaluations_;
  std::unique_ptr<Plan> add_;
  EvalPrompts::Answering answering_;
};

}  // namespace

std::unique_ptr<Replica> make_graph_replica(std::shared_ptr<const Recipe> recipe, const Job& job,
                                            const ReplicaOptions& options) {
  return std::make_unique<GraphReplica>(std::move(recipe), job, options);
}

}  // namespace troupe::detail
