#include "troupe/train/detail/tracer.hpp"

#include <algorithm>
#include <cfloat>
#include <numeric>

#include "troupe/graph/autodiff.hpp"
#include "troupe/graph/detail/plan.hpp"
#include "troupe/graph/detail/trace.hpp"
#include "troupe/ops/creation.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/detail/random.hpp"
#include "troupe/ops/detail/reduction.hpp"
#include "troupe/ops/detail/shaping.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/reduction.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe::detail {
namespace {

using Entry = Layout::Entry;

Tensor placeholder(int slot, std::int64_t offset, TensorType type, Device device) {
  return apply(Placeholder(slot, offset), {}, std::move(type), device);
}

/// A tensor of the entry's shape, as it is laid out in the flat buffers.
Tensor stored(const Entry& entry, const Tensor& tensor) {
  return entry.channels_last() ? channels_last(tensor) : tensor;
}

std::vector<Entry> entries_of(const Recipe& recipe) {
  std::vector<Entry> entries;
  entries.reserve(recipe.variables.size());
  for (const auto& [name, variable] : recipe.variables) {
    entries.push_back({name, variable, variable->momentum || recipe.quantized ? Rule() : recipe.rules.at(name)});
  }
  return entries;
}

/// One run of the model's code over placeholders.
class ForwardPass {
 public:
  ForwardPass(const Recipe& recipe, std::span<const Entry> entries, Device device, std::int64_t samples,
              bool training) {
    trace_.training = training;
    trace_.samples = samples;
    trace_.counters = placeholder(slot::batch, 0, RandomCounters::type(), device);
    for (const Entry& entry : entries) {
      Shape shape = entry.variable->shape;
      if (entry.channels_last()) std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
      const Tensor values = placeholder(slot::state, entry.offset, {DType::f32, shape}, device);
      trace_.bound[entry.variable.get()] = entry.channels_last() ? channels_first(values) : values;
    }
    const auto stacked = [&](std::size_t byte_offset, TensorType type) {
      type.shape.insert(type.shape.begin(), samples);
      return placeholder(slot::batch, static_cast<std::int64_t>(byte_offset / size_of(type.dtype)), type, device);
    };
    const Tensor inputs = stacked(BatchLayout(recipe, samples).inputs, recipe.input);
    output_ = recipe.forward({.inputs = is_floating(inputs.dtype()) ? cast(inputs, device.default_float) : inputs,
                              .targets = stacked(BatchLayout::targets, recipe.target)});
    expect(output_.loss.defined() && output_.count.defined() && output_.loss.size() == 1 && output_.count.size() == 1 &&
               is_floating(output_.loss.dtype()),
           "the task's output", "a floating-point sum of losses and their count, both scalars",
           {output_.loss, output_.count});
  }

  const Output& output() const { return output_; }
  Tensor value(const Entry& entry) const { return trace_.bound.at(entry.variable.get()); }

  std::vector<Tensor> gradients_of(std::span<const Entry> entries) const {
    std::vector<Tensor> values;
    for (const Entry& entry : entries) values.push_back(value(entry));
    return gradients(output_.loss, values);
  }

  /// What the micro-batch says of a running statistic; undefined if nothing.
  Tensor observed(const Entry& entry) const {
    const auto found = trace_.observed.find(entry.variable.get());
    if (found == trace_.observed.end()) return {};
    const std::vector<Tensor>& all = found->second;
    return all.size() == 1 ? all.front() : std::accumulate(all.begin() + 1, all.end(), all.front()) / all.size();
  }

 private:
  Trace trace_;
  Output output_;
};

Device with_precision(Device device, DType precision) {
  device.default_float = precision;
  return device;
}

}  // namespace

Output trace_example(const Recipe& recipe, std::int64_t samples, bool training) {
  return ForwardPass(recipe, entries_of(recipe), Device::cpu(), samples, training).output();
}

Tracer::Tracer(std::shared_ptr<const Recipe> recipe, const Job& job, Device device)
    : recipe_(std::move(recipe)),
      job_(job),
      device_(with_precision(device, job.train.precision)),
      layout_(discover_layout()) {}

Layout Tracer::discover_layout() const {
  const std::vector<Entry> entries = entries_of(*recipe_);
  if (recipe_->quantized) return {{}, {}, entries};
  const ForwardPass pass(*recipe_, entries, device_, *job_.train.micro_batch, true);
  const std::vector<Tensor> gradients = pass.gradients_of(entries);

  std::multimap<std::uint64_t, Entry> by_gradient;
  std::vector<Entry> statistics;
  std::vector<Entry> fixed;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const Variable& variable = *entries[i].variable;
    if (pass.observed(entries[i]).defined()) {
      statistics.push_back(entries[i]);
    } else if (gradients[i].defined() && !variable.frozen && !variable.momentum) {
      by_gradient.emplace(node_of(gradients[i]).serial, entries[i]);
    } else {
      fixed.push_back(entries[i]);
    }
  }
  expect(!by_gradient.empty(), "the task's output", "a loss that depends on a parameter that is not frozen");
  std::vector<Entry> trained;
  trained.reserve(by_gradient.size());
  for (const auto& [serial, entry] : by_gradient) trained.push_back(entry);
  return {std::move(trained), std::move(statistics), std::move(fixed)};
}

Program Tracer::initialize() const {
  std::vector<Assignment> assignments;
  for (const Entry& entry : layout_.all()) {
    if (entry.variable->stored) continue;
    const Tensor values = stored(entry, entry.variable->initial(job_.seed, device_));
    assignments.push_back({floats(slot::state, entry.offset, values.shape()), values});
  }
  return optimize(assignments);
}

Program Tracer::refresh_compute_copy() const {
  std::vector<Assignment> assignments;
  add_compute_copy(assignments, 0, floats(slot::state, 0, {layout_.state_size}));
  return optimize(assignments);
}

Program Tracer::accumulate(std::int64_t samples, bool add) const {
  const ForwardPass pass(*recipe_, layout_.all(), device_, samples, true);
  std::vector<Assignment> assignments;
  const auto contribute = [&](std::int64_t offset, const Tensor& value) {
    const Tensor sum = floats(slot::gradient, offset, value.shape());
    assignments.push_back({sum, add ? sum + cast(value, DType::f32) : cast(value, DType::f32)});
  };

  // Statistics are weighted by their micro-batch's size, in such a way that a full one's are stored as they are.
  const double weight = static_cast<double>(samples) / static_cast<double>(*job_.train.micro_batch);
  contribute(layout_.totals, pass.output().loss);
  contribute(layout_.totals + 1, pass.output().count);
  contribute(layout_.totals + 2, full({}, weight, {device_, DType::f32}));
  for (const Entry& entry : layout_.statistics) {
    const Tensor observed = pass.observed(entry).defined() ? pass.observed(entry) : pass.value(entry);
    contribute(entry.offset, stored(entry, weight == 1 ? observed : observed * weight));
  }
  const std::vector<Tensor> gradients = pass.gradients_of(layout_.trained);
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    const Entry& entry = layout_.trained[i];
    const Tensor gradient = gradients[i].defined() ? gradients[i] : zeros(entry.variable->shape, {device_, DType::f32});
    contribute(entry.offset, stored(entry, gradient));
  }
  return finish(assignments);
}

Program Tracer::add_gradients() const {
  const Tensor sum = floats(slot::gradient, 0, {layout_.gradient_size});
  return optimize(std::array{Assignment{sum, sum + floats(slot::other_gradient, 0, sum.shape())}});
}

Tensor Tracer::squares_of(Range range) const {
  if (range.size() == 0) return zeros({}, {device_, DType::f32});
  return sum(sum_of_squares(floats(slot::gradient, range.begin, {range.size() / Replica::block, Replica::block}), 1));
}

Program Tracer::measure() const { return measure_with(squares_of({0, layout_.trained_size})); }

Program Tracer::square(Range slice) const {
  return optimize(std::array{Assignment{scalar(offsetof(Scalars, squares)), squares_of(slice)}});
}

Program Tracer::measure_from_squares() const { return measure_with(scalar(offsetof(Scalars, squares))); }

Program Tracer::measure_with(const Tensor& squares) const {
  const Tensor tail = sum(floats(slot::gradient, layout_.trained_size, {layout_.gradient_size - layout_.trained_size}));

  const Tensor count = floats(slot::gradient, layout_.totals + 1, {});
  const Tensor share = where(count > 0, 1 / count, 0);
  const Tensor norm = sqrt(squares) * share;
  const Tensor scale = job_.train.clip ? share * minimum(*job_.train.clip / (norm + 1e-6), 1) : share;
  return optimize(std::array<Assignment, 4>{{
      {scalar(offsetof(Scalars, loss)), floats(slot::gradient, layout_.totals, {}) * share},
      {scalar(offsetof(Scalars, gradient_norm)), norm},
      {scalar(offsetof(Scalars, scale)), scale},
      {scalar(offsetof(Scalars, finite)), cast(abs(squares + tail) <= FLT_MAX, DType::f32)},
  }});
}

Program Tracer::update(Range range, Range slice) const {
  const Tensor finite = scalar(offsetof(Scalars, finite)) != 0;
  const Tensor updates = scalar(offsetof(Scalars, updates), DType::i32);
  const Tensor rate = scalar(offsetof(Scalars, learning_rate));
  const Tensor step = cast(updates + 1, DType::f32);
  std::vector<Assignment> assignments;
  const auto replace = [&](const Tensor& old, const Tensor& value) {
    return assignments.emplace_back(old, where(finite, value, old)).value;
  };
  const auto replace_state = [&](std::int64_t offset, const Tensor& old, const Tensor& value) {
    add_compute_copy(assignments, offset, replace(old, value));
  };
  const bool last = range.end == layout_.gradient_size;
  if (last) replace(updates, updates + 1);

  for (const auto& [rule, offset, shape] : layout_.stretches(range)) {
    std::vector<Tensor> old_moments;
    for (std::int64_t k = 0; k < std::ssize(rule.optimizer->state_names()); ++k) {
      old_moments.push_back(floats(slot::moments, (k * slice.size()) + offset - slice.begin, shape));
    }
    std::vector<Tensor> moments = old_moments;
    const Tensor parameters = floats(slot::state, offset, shape);
    const Tensor gradient = floats(slot::gradient, offset, shape) * scalar(offsetof(Scalars, scale));
    const optim::Progress progress{rule.rate == 1 ? rate : rate * rule.rate, step};
    replace_state(offset, parameters, rule.optimizer->update(parameters, gradient, moments, progress));
    for (std::size_t k = 0; k < moments.size(); ++k) replace(old_moments[k], moments[k]);
  }

  if (const Shape shape{layout_.totals - layout_.trained_size}; last && shape[0] > 0) {
    std::vector<float> momenta(shape[0]);
    for (const Entry& entry : layout_.statistics) {
      std::fill_n(&momenta[entry.offset - layout_.trained_size], element_count(entry.variable->shape),
                  *entry.variable->momentum);
    }
    const Tensor old = floats(slot::state, layout_.trained_size, shape);
    const Tensor weight = floats(slot::gradient, layout_.totals + 2, {});  // 0 if all samples were damaged.
    const Tensor observed = where(weight > 0, floats(slot::gradient, layout_.trained_size, shape) / weight, old);
    replace_state(layout_.trained_size, old, old + (Tensor(momenta, shape, device_) * (observed - old)));
  }
  return optimize(assignments);
}

Program Tracer::publish(Range slice) const {
  const Shape shape{slice.size()};
  return optimize(
      std::array{Assignment{floats(slot::gradient, slice.begin, shape), floats(slot::state, slice.begin, shape)}});
}

Program Tracer::adopt(Range slice) const {
  std::vector<Assignment> assignments;
  for (const Range other : {Range{0, slice.begin}, Range{slice.end, layout_.trained_size}}) {
    if (other.size() == 0) continue;
    const Tensor values = floats(slot::gradient, other.begin, {other.size()});
    assignments.push_back({floats(slot::state, other.begin, values.shape()), values});
    add_compute_copy(assignments, other.begin, values);
  }
  return optimize(assignments);
}

/// Has the compute copy, if there is one, follow new values of the state.
void Tracer::add_compute_copy(std::vector<Assignment>& assignments, std::int64_t offset, const Tensor& values) const {
  if (!has_compute_copy()) return;
  const Tensor rounded = cast(values, DType::bf16);
  assignments.push_back({placeholder(slot::compute_copy, offset, rounded.type(), device_), rounded});
}

Tracer::Evaluation Tracer::evaluate(std::int64_t samples) const {
  const ForwardPass pass(*recipe_, layout_.all(), device_, samples, false);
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

Program Tracer::finish(std::span<const Assignment> assignments) const {
  return optimize(assignments, has_compute_copy() ? ComputeCopies{{slot::state, slot::compute_copy}} : ComputeCopies{});
}

Tensor Tracer::floats(int slot, std::int64_t offset, Shape shape) const {
  return placeholder(slot, offset, {DType::f32, std::move(shape)}, device_);
}

Tensor Tracer::scalar(std::size_t byte_offset, DType dtype) const {
  return placeholder(slot::scalars, static_cast<std::int64_t>(byte_offset / size_of(dtype)), {dtype, {}},
                     with_precision(device_, DType::f32));
}

}  // namespace troupe::detail
