#include "troupe/train/detail/graph_replica.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "troupe/ops/detail/attention.hpp"
#include "troupe/train/detail/feeder.hpp"
#include "troupe/train/detail/state_transfer.hpp"
#include "troupe/train/detail/tracer.hpp"
#include "troupe/train/ownership.hpp"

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

/// The scratch memory that grows with the micro-batch: attention adds up its three gradients in f32, for each head of
/// the queries. That of all other kernels is small or bounded, and comes out of a worker's reserve.
std::size_t expected_scratch(const Instruction& instruction) {
  if (as<AttentionGradient>(instruction.op) == nullptr) return 0;
  const Shape& q = instruction.inputs[0].view.shape;
  const std::int64_t keys = instruction.inputs[1].view.shape[1];
  return q[0] * (q[1] + (2 * keys)) * q[2] * q[3] * sizeof(float);
}

/// The bytes of the slots whose size does not depend on the micro-batch.
struct SlotSizes {
  std::size_t state, compute_copy, moments, gradient;

  explicit SlotSizes(const Tracer& tracer)
      : state(tracer.layout().state_size * sizeof(float)),
        compute_copy(tracer.has_compute_copy() ? tracer.layout().state_size * size_of(DType::bf16) : 0),
        moments(tracer.layout().moment_columns * tracer.layout().trained_size * sizeof(float)),
        gradient(tracer.layout().gradient_size * sizeof(float)) {}
};

class GraphReplica final : public Replica, private Ownership {
 public:
  GraphReplica(std::shared_ptr<const Recipe> recipe, const Job& job, const ReplicaOptions& options)
      : recipe_(std::move(recipe)),
        timeline_(job, recipe_->data.train->size()),
        backend_(make_backend(options.device, {.threads = options.threads, .deterministic = job.train.exact})),
        tracer_(recipe_, job, options.device),
        feeder_(recipe_, job, *backend_, options.data_threads) {
    add_slot(slot::state, SlotSizes(tracer_).state);
    add_slot(slot::compute_copy, SlotSizes(tracer_).compute_copy);
    if (options.training) prepare_training(options, job.train.exact);
    run_once(tracer_.initialize());
    upload_stored(*backend_, slots_, layout());
    if (tracer_.has_compute_copy()) run_once(tracer_.refresh_compute_copy());
  }

  std::span<const Range> buckets() const override { return layout().buckets; }

  std::int64_t cut_before(std::int64_t place) const override { return layout().cut_before(place); }

  std::int64_t trained_size() const override { return layout().trained_size; }

  Ownership* ownership() override { return this; }

  std::span<float> buffer(int k) override {
    return {reinterpret_cast<float*>(buffers_.at(k).get()), static_cast<std::size_t>(layout().gradient_size)};
  }

  void prefetch(MicroBatch micro_batch) override { feeder_.announce(micro_batch); }

  void accumulate(MicroBatch micro_batch, Destination destination, const BucketListener& listener) override {
    slots_[slot::gradient] = buffer(destination.buffer).data();
    const auto run = [&](void* batch, std::int64_t samples) {
      const Training& training = training_plan(samples, destination.add);
      const auto slots = slots_with(slot::batch, batch);
      if (!listener) return training.plan->replay(slots, training.plan->whole());
      for (int bucket = 0, begin = 0; const int end : training.bucket_ends) {
        training.plan->replay(slots, {std::exchange(begin, end), end});
        listener(bucket, fence(*events_[bucket]));
        ++bucket;
      }
    };
    damaged_ = feeder_.feed(micro_batch, std::cref(run));
    slots_[slot::gradient] = buffer(0).data();
    if (std::ssize(damaged_) < timeline_.places(micro_batch).size()) return;
    const Fence done = destination.add ? fence(*events_.back()) : clear(destination.buffer);
    for (int bucket = 0; listener && bucket < std::ssize(buckets()); ++bucket) listener(bucket, done);
  }

  std::span<const SampleFault> damaged() const override { return damaged_; }

  Fence clear(int k) override {
    backend_->fill(buffer(k).data(), std::byte{0}, buffer(k).size_bytes());
    return fence(*events_.back());
  }

  void add(int into, int from) override {
    if (!add_) add_ = plan(tracer_.add_gradients());
    auto slots = slots_with(slot::gradient, buffer(into).data());
    slots[slot::other_gradient] = buffer(from).data();
    add_->run(slots, add_->whole());
  }

  void measure(Step step) override { measure_by(*measure_, step); }

  StepResult result(Step step) override {
    const Measured& measured = measured_[step.number % steps_in_flight];
    ensure(measured.step == step, "a step's result is taken after it was measured, and in time");
    Scalars scalars;
    std::memcpy(&scalars, measured.scalars->host().data(), sizeof scalars);
    return {scalars.loss, scalars.gradient_norm, learning_rate(step), scalars.finite == 0};
  }

  void update(Step step, Range range) override {
    Plan& plan = update_plan(range);
    if (const auto rate = static_cast<float>(learning_rate(step)); rate != std::exchange(uploaded_rate_, rate)) {
      static_assert(offsetof(Scalars, learning_rate) == 0);
      backend_->upload(slots_[slot::scalars], std::as_bytes(std::span(&rate, 1)));
    }
    plan.replay(slots_, plan.whole());
  }

  Tally evaluate(Range samples) override {
    Tally tally;
    tally.damaged = feeder_.feed_validation(samples, [&](void* batch, std::int64_t intact) {
      const Evaluation& evaluation = evaluation_plan(tally.samples = intact);
      auto slots = slots_with(slot::batch, batch);
      slots[slot::results] = evaluation.results.get();
      evaluation.plan->replay(slots, evaluation.plan->whole());
    });
    if (tally.samples == 0) return tally;
    const Evaluation& evaluation = evaluation_plan(tally.samples);
    std::vector<std::byte> results(evaluation.bytes);
    backend_->download(results, evaluation.results.get());

    std::span<const std::byte> rest = results;
    for (std::size_t i = 0; const Metric& metric : recipe_->metrics) {
      std::vector<HostTensor> values;
      for (const TensorType& type : evaluation.types[i++]) {
        values.emplace_back(type, std::exchange(rest, rest.subspan(type.bytes())).first(type.bytes()));
      }
      tally.sums[metric.name] = sums_from(metric, values);
    }
    return tally;
  }

  ReplicaState snapshot() override { return download_state(*backend_, slots_, layout()); }

  void restore(const ReplicaState& state) override {
    upload_state(state, *backend_, slots_, layout(), slice_.range);
    if (tracer_.has_compute_copy()) run_once(tracer_.refresh_compute_copy());
  }

  void synchronize() override { backend_->synchronize(); }

  std::chrono::nanoseconds time_waiting_for_data() const override { return feeder_.time_waiting(); }

 private:
  using Slots = std::array<void*, slot::count>;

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

  struct Measured {
    Step step;
    std::unique_ptr<Staging> scalars;
  };

  /// All that depends on which parameters this replica updates.
  struct Slice {
    Range range;
    Memory moments;
    std::map<std::pair<std::int64_t, std::int64_t>, std::unique_ptr<Plan>> updates;
    std::unique_ptr<Plan> square;
    std::unique_ptr<Plan> publish;
    std::unique_ptr<Plan> adopt;
  };

  void own(Range slice) override {
    backend_->synchronize();
    slice_ = {slice};
    slice_.moments = zeroed(layout().moment_columns * slice.size() * sizeof(float));
    slots_[slot::moments] = slice_.moments.get();
  }

  std::span<float> square_slice() override {
    replay_for_slice(slice_.square, &Tracer::square);
    return {&static_cast<Scalars*>(slots_[slot::scalars])->squares, 1};
  }

  void measure_from_squares(Step step) override {
    if (!measure_from_squares_) measure_from_squares_ = plan(tracer_.measure_from_squares());
    measure_by(*measure_from_squares_, step);
  }

  void publish() override {
    if (slice_.range.size() > 0) replay_for_slice(slice_.publish, &Tracer::publish);
  }

  void adopt() override {
    if (slice_.range.size() < trained_size()) replay_for_slice(slice_.adopt, &Tracer::adopt);
  }

  NamedTensors shard() override { return download_shard(*backend_, slots_, layout(), slice_.range); }

  ReplicaState assemble(std::span<const NamedTensors> shards) const override {
    return assemble_state(shards, layout());
  }

  void replay_for_slice(std::unique_ptr<Plan>& made, Program (Tracer::*trace)(Range) const) {
    if (!made) made = plan((tracer_.*trace)(slice_.range));
    made->replay(slots_, made->whole());
  }

  void measure_by(Plan& plan, Step step) {
    Measured& measured = measured_[step.number % steps_in_flight];
    measured.step = step;
    plan.replay(slots_, plan.whole());
    measured.scalars->fetch(slots_[slot::scalars]);
  }

  const Layout& layout() const { return tracer_.layout(); }
  double learning_rate(Step step) const { return recipe_->schedule(step, timeline_.last_step()); }

  static Fence fence(Event& event) {
    event.record();
    return {event.handle()};
  }

  Slots slots_with(int slot, void* memory) const {
    Slots slots = slots_;
    slots[slot] = memory;
    return slots;
  }

  Memory zeroed(std::size_t bytes) {
    Memory memory = backend_->allocate(bytes);
    backend_->fill(memory.get(), std::byte{0}, bytes);
    return memory;
  }

  void add_slot(int slot, std::size_t bytes) { slots_[slot] = owned_.emplace_back(zeroed(bytes)).get(); }

  void prepare_training(const ReplicaOptions& options, bool exact) {
    own({0, options.sliced ? 0 : trained_size()});
    add_slot(slot::scalars, sizeof(Scalars));
    for (int k = 0; k < options.buffers; ++k) buffers_.push_back(zeroed(SlotSizes(tracer_).gradient));
    slots_[slot::gradient] = buffers_.front().get();
    for (std::size_t i = 0; i <= layout().buckets.size(); ++i) events_.push_back(backend_->make_event());
    for (Measured& measured : measured_) measured.scalars = backend_->make_staging(sizeof(Scalars));

    const std::int64_t samples = timeline_.places({Step{1}, 0}).size();
    training_plan(samples, false);
    if (timeline_.micro_batches(Step{1}) > 1 && !exact) training_plan(samples, true);
    measure_ = plan(tracer_.measure());
    if (!options.sliced) update_plan({0, layout().gradient_size});
  }

  /// All plans share one arena, which grows to the largest.
  std::unique_ptr<Plan> plan(Program program) {
    auto made = std::make_unique<Plan>(*backend_, std::move(program));
    if (!arena_ || made->arena_bytes() > arena_bytes_) {
      backend_->synchronize();
      arena_.reset();
      arena_bytes_ = made->arena_bytes();
      arena_ = backend_->allocate(arena_bytes_);
      slots_[slot::arena] = arena_.get();
    }
    return made;
  }

  void run_once(Program program) {
    const auto once = plan(std::move(program));
    once->run(slots_, once->whole());
    backend_->synchronize();
  }

  const Training& training_plan(std::int64_t samples, bool add) {
    Training& training = training_[{samples, add}];
    if (!training.plan) {
      training.plan = plan(tracer_.accumulate(samples, add));
      training.bucket_ends = bucket_ends(training.plan->program(), buckets());
    }
    return training;
  }

  Plan& update_plan(Range range) {
    ensure(cut_before(range.begin) == range.begin && cut_before(range.end) == range.end, "an update ends at cuts");
    auto& made = slice_.updates[{range.begin, range.end}];
    if (made) return *made;
    Program program = tracer_.update(range, slice_.range);
    program.reproducible = true;  // Each replica updates its own copy, and Muon's update has matrix products.
    made = plan(std::move(program));
    return *made;
  }

  const Evaluation& evaluation_plan(std::int64_t samples) {
    Evaluation& evaluation = evaluations_[samples];
    if (!evaluation.plan) {
      auto [program, types, bytes] = tracer_.evaluate(samples);
      evaluation = {plan(std::move(program)), std::move(types), bytes, zeroed(bytes)};
    }
    return evaluation;
  }

  std::shared_ptr<const Recipe> recipe_;
  Timeline timeline_;
  std::unique_ptr<Backend> backend_;
  Tracer tracer_;
  Feeder feeder_;
  std::vector<SampleFault> damaged_;

  Slots slots_{};
  std::vector<Memory> owned_;
  std::vector<Memory> buffers_;
  Memory arena_;
  std::size_t arena_bytes_ = 0;
  float uploaded_rate_ = 0;
  std::vector<std::unique_ptr<Event>> events_;  ///< One a bucket, and one for `clear`.
  std::array<Measured, steps_in_flight> measured_;

  std::map<std::pair<std::int64_t, bool>, Training> training_;
  Slice slice_;
  std::map<std::int64_t, Evaluation> evaluations_;
  std::unique_ptr<Plan> measure_;
  std::unique_ptr<Plan> measure_from_squares_;
  std::unique_ptr<Plan> add_;
};

}  // namespace

MemoryPlan plan_memory(const std::shared_ptr<const Recipe>& recipe, const Job& job, int buffers) {
  const Tracer tracer(recipe, job, Device::cpu());
  const auto arena_bytes = [](const Program& program) {
    std::vector<std::size_t> scratch;
    std::ranges::transform(program.instructions, std::back_inserter(scratch), expected_scratch);
    return lay_out(program, scratch, plan_options().reuse_memory).bytes;
  };
  const std::int64_t samples = *job.train.micro_batch;
  const std::int64_t evaluated = recipe->data.valid ? std::min(samples, recipe->data.valid->size()) : 0;
  const SlotSizes sizes(tracer);
  const Program update = tracer.update({0, tracer.layout().gradient_size}, {0, tracer.layout().trained_size});
  return {.parameters = sizes.state + sizes.compute_copy,
          .gradients = buffers * sizes.gradient,
          .optimizer = sizes.moments,
          .activations = std::max({arena_bytes(tracer.accumulate(samples, false)), arena_bytes(update),
                                   evaluated > 0 ? arena_bytes(tracer.evaluate(evaluated).program) : 0}),
          .data = Feeder::stagings * BatchLayout(*recipe, samples).bytes};
}

std::unique_ptr<Replica> make_graph_replica(std::shared_ptr<const Recipe> recipe, const Job& job,
                                            const ReplicaOptions& options) {
  return std::make_unique<GraphReplica>(std::move(recipe), job, options);
}

}  // namespace troupe::detail
