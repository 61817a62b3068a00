#include "troupe/train/detail/tracer.hpp"

#include <algorithm>
#include <cfloat>

#include "troupe/graph/detail/plan.hpp"
#include "troupe/ops/creation.hpp"
#include "troupe/ops/detail/fp8.hpp"
#include "troupe/ops/detail/reduction.hpp"
#include "troupe/ops/detail/shaping.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/reduction.hpp"
#include "troupe/ops/shaping.hpp"
#include "troupe/optim/detail/rounding.hpp"
#include "troupe/train/detail/frozen_memory.hpp"
#include "troupe/train/detail/widening.hpp"

namespace troupe::detail {
namespace {

using Entry = Layout::Entry;

Device with_precision(Device device, DType precision) {
  device.default_float = precision;
  return device;
}

}  // namespace

Tracer::Tracer(std::shared_ptr<const Recipe> recipe, const Job& job, Device device)
    : recipe_(std::move(recipe)),
      job_(job),
      device_(with_precision(device, job.train.precision)),
      layout_(discover_layout(*recipe_, *job.train.micro_batch, device_, job.train.fp8)) {}

Program Tracer::initialize(const Entry& entry, DType dtype) const {
  const Tensor values = cast(as_laid_out(entry, entry.variable->initial(job_.seed, device_)), dtype);
  return optimize(std::array{Assignment{placeholder(slot::results, 0, values.type(), device_), values}});
}

Program Tracer::refresh_compute_copy(std::int64_t count) const {
  std::vector<Assignment> assignments;
  add_compute_copy(assignments, slot::compute_copy, 0, floats(slot::state, 0, {count}));
  return optimize(assignments);
}

Program Tracer::accumulate(const BatchSize& size, bool add) const {
  const ForwardPass pass(*recipe_, layout_, {device_, size, true});
  if (job_.train.fp8) choose_fp8_products(pass.output().loss);
  std::vector<Assignment> assignments;
  const auto contribute = [&](std::int64_t offset, const Tensor& value) {
    const Tensor sum = floats(slot::gradient, offset, value.shape());
    assignments.push_back({sum, add ? sum + cast(value, DType::f32) : cast(value, DType::f32)});
  };

  // Statistics and figures are weighted by their micro-batch's size, in such a way that a full one's are stored as they
  // are.
  const double weight = static_cast<double>(size.samples) / static_cast<double>(*job_.train.micro_batch);
  contribute(layout_.totals, pass.output().loss);
  contribute(layout_.totals + 1, pass.output().count);
  contribute(layout_.totals + 2, full({}, weight, {device_, DType::f32}));
  for (std::int64_t place = layout_.totals + 3; const auto& [name, values] : pass.output().figures) {
    contribute(place++, sum(cast(values, DType::f32)) * (weight / static_cast<double>(values.size())));
  }
  for (const Entry& entry : layout_.statistics) {
    const Tensor observed = pass.observed(entry).defined() ? pass.observed(entry) : pass.value(entry);
    contribute(entry.offset, as_laid_out(entry, weight == 1 ? observed : observed * weight));
  }
  const std::vector<Tensor> gradients = pass.gradients_of(layout_.trained);
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    const Entry& entry = layout_.trained[i];
    // Matrices that are multiplied as one have their gradient written as one, straight from its product.
    const auto joined = std::span(gradients).subspan(i, Layout::side_by_side(layout_.trained, i));
    if (const Tensor whole = joined.size() > 1 ? before_split(joined) : Tensor(); whole.defined()) {
      contribute(entry.offset, whole);
      i += joined.size() - 1;
      continue;
    }
    const Tensor gradient = gradients[i].defined() ? gradients[i] : zeros(entry.variable->shape, {device_, DType::f32});
    contribute(entry.offset, as_laid_out(entry, gradient));
  }
  // A short micro-batch gets a budget halfway to its share: it stays below a full one, and yet recomputes less.
  const std::size_t budget = job_.train.sharding.activation_budget;
  return finish(assignments, budget - static_cast<std::size_t>((1 - weight) / 2 * static_cast<double>(budget)));
}

Program Tracer::add_gradients() const {
  const Tensor sum = floats(slot::gradient, 0, {layout_.gradient_size});
  return optimize(std::array{Assignment{sum, sum + floats(slot::other_gradient, 0, sum.shape())}});
}

Tensor Tracer::squares_of_blocks(std::int64_t count) const {
  return sum_of_squares(floats(slot::gradient, 0, {count / Replica::block, Replica::block}), 1);
}

Program Tracer::measure() const { return measure_with(sum(squares_of_blocks(layout_.trained_size))); }

Program Tracer::square(Range shard) const {
  const Tensor squares = squares_of_blocks(shard.size());
  return optimize(
      std::array{Assignment{floats(slot::squares, shard.begin / Replica::block, squares.shape()), squares}});
}

Program Tracer::measure_from_squares() const {
  return measure_with(sum(floats(slot::squares, 0, {layout_.trained_size / Replica::block})));
}

Program Tracer::measure_with(const Tensor& squares) const {
  const Tensor tail = sum(floats(slot::totals, 0, {layout_.totals + 3 - layout_.trained_size}));  // No figures.

  const Tensor count = total(1);
  const Tensor share = where(count > 0, 1 / count, 0);
  const Tensor norm = sqrt(squares) * share;
  const Tensor scale = job_.train.clip ? share * minimum(*job_.train.clip / (norm + 1e-6), 1) : share;
  std::vector<Assignment> assignments{
      {scalar(offsetof(Scalars, loss)), total(0) * share},
      {scalar(offsetof(Scalars, gradient_norm)), norm},
      {scalar(offsetof(Scalars, scale)), scale},
      {scalar(offsetof(Scalars, finite)), cast(abs(squares + tail) <= FLT_MAX, DType::f32)},
  };
  if (const Shape shape{std::ssize(recipe_->figures)}; shape[0] > 0) {
    assignments.push_back({floats(slot::scalars, offsetof(Scalars, figures) / sizeof(float), shape),
                           floats(slot::totals, layout_.totals - layout_.trained_size + 3, shape) / total(2)});
  }
  return optimize(assignments);
}

Program Tracer::update(Range range, Range held) const {
  const Tensor finite = scalar(offsetof(Scalars, finite)) != 0;
  const Tensor updates = scalar(offsetof(Scalars, updates), DType::i32);
  std::vector<Assignment> assignments;
  const auto replace = [&](const Tensor& old, const Tensor& value) {
    return assignments.emplace_back(old, where(finite, value, old)).value;
  };
  const bool last = range.end == layout_.gradient_size;
  if (last) replace(updates, updates + 1);
  update_parameters(assignments, range, held, finite);

  if (const Shape shape{layout_.totals - layout_.trained_size}; last && shape[0] > 0) {
    std::vector<float> momenta(shape[0]);
    for (const Entry& entry : layout_.statistics) {
      std::fill_n(&momenta[entry.offset - layout_.trained_size], element_count(entry.variable->shape),
                  *entry.variable->momentum);
    }
    const Tensor old = floats(slot::common, 0, shape);
    const Tensor weight = total(2);  // 0 if all samples were damaged.
    const Tensor observed = where(weight > 0, floats(slot::totals, 0, shape) / weight, old);
    const Tensor moved = replace(old, old + (Tensor(momenta, shape, device_) * (observed - old)));
    add_compute_copy(assignments, slot::common_copy, 0, moved);
    if (layout_.ema > 0) {
      const Tensor average = floats(slot::common, layout_.common_size, shape);
      replace(average, averaged(average, moved));
    }
  }
  return optimize(assignments);
}

/// The optimizer computes in f32, whatever its results are kept in.
void Tracer::update_parameters(std::vector<Assignment>& assignments, Range range, Range held,
                               const Tensor& finite) const {
  const Tensor updates = scalar(offsetof(Scalars, updates), DType::i32);
  const Tensor rate = scalar(offsetof(Scalars, learning_rate));
  const Tensor step = cast(updates + 1, DType::f32);
  std::optional<RoundingWords> rounding;
  if (state_dtype() == DType::bf16) {
    rounding.emplace(job_.seed, updates, placeholder(slot::first_line, 0, updates.type(), device_));
  }

  for (const auto& [rule, offset, shape] : layout_.stretches(range)) {
    const std::int64_t place = offset - held.begin;
    std::vector kept{placeholder(slot::state, place, {state_dtype(), shape}, device_)};
    const auto keep = [&](std::int64_t column) {
      kept.push_back(placeholder(slot::moments, (column * held.size()) + place, kept[0].type(), device_));
    };
    for (std::int64_t k = 0; k < std::ssize(rule.optimizer->state_names()); ++k) keep(k);
    std::vector<Tensor> values;
    std::ranges::transform(kept, std::back_inserter(values), [](const Tensor& x) { return cast(x, DType::f32); });
    const Tensor gradient = floats(slot::gradient, place, shape) * scalar(offsetof(Scalars, scale));
    const optim::Progress progress{rule.rate == 1 ? rate : rate * rule.rate, step};
    values[0] = rule.optimizer->update(values[0], gradient, std::span(values).subspan(1), progress);
    if (layout_.ema > 0) {
      keep(layout_.moment_columns - 1);
      values.push_back(averaged(cast(kept.back(), DType::f32), values[0]));
    }

    const Tensor words = rounding ? rounding->at(place, shape) : Tensor();
    for (int k = 0; k < std::ssize(kept); ++k) {
      const Tensor value = where(finite, values[k], kept[k]);
      assignments.push_back({kept[k], rounding ? round_stochastically(value, words, k) : value});
      if (k == 0 && !rounding) add_compute_copy(assignments, slot::compute_copy, place, value);
    }
  }
}

/// After n updates the decay is at most n / (n + 9). So the first update is copied, and until the decay reaches the
/// job's, the average is mostly of the last fifth of the run, however long that is so far.
Tensor Tracer::averaged(const Tensor& average, const Tensor& latest) const {
  const Tensor earlier = cast(scalar(offsetof(Scalars, updates), DType::i32), DType::f32);
  return average + (maximum(9 / (earlier + 9), 1 - layout_.ema) * (latest - average));
}

/// Has the compute copy, if there is one, follow new values.
void Tracer::add_compute_copy(std::vector<Assignment>& assignments, int slot, std::int64_t offset,
                              const Tensor& values) const {
  if (!has_compute_copy()) return;
  const Tensor rounded = cast(values, DType::bf16);
  assignments.push_back({placeholder(slot, offset, rounded.type(), device_), rounded});
}

Tracer::Evaluation Tracer::evaluate(const BatchSize& size) const {
  const ForwardPass pass(*recipe_, layout_, {device_, size, false});
  Evaluation evaluation;
  std::vector<Assignment> assignments;
  for (const Metric& metric : recipe_->metrics) {
    std::vector<TensorType>& types = evaluation.types.emplace_back();
    for (const Tensor& tensor : tensors_for(metric, pass.output())) {
      const auto offset = static_cast<std::int64_t>(evaluation.bytes / size_of(tensor.dtype()));
      assignments.push_back({placeholder(slot::results, offset, types.emplace_back(tensor.type()), device_), tensor});
      evaluation.bytes += tensor.type().bytes();
    }
  }
  evaluation.program = finish(assignments);
  return evaluation;
}

Program Tracer::finish(std::span<const Assignment> assignments, std::size_t budget) const {
  const ComputeCopies copies{{slot::state, slot::compute_copy}, {slot::common, slot::common_copy}};
  Program program = optimize(assignments, has_compute_copy() ? copies : ComputeCopies(), budget);
  if (state_dtype() == DType::bf16) read_from_bf16(program, slot::state);
  return program;
}

/// The loss, its count, or the weight of the statistics.
Tensor Tracer::total(std::int64_t number) const {
  return floats(slot::totals, layout_.totals - layout_.trained_size + number, {});
}

Tensor Tracer::floats(int slot, std::int64_t offset, Shape shape) const {
  return placeholder(slot, offset, {DType::f32, std::move(shape)}, device_);
}

Tensor Tracer::scalar(std::size_t byte_offset, DType dtype) const {
  return placeholder(slot::scalars, static_cast<std::int64_t>(byte_offset / size_of(dtype)), {dtype, {}},
                     with_precision(device_, DType::f32));
}

}  // namespace troupe::detail
