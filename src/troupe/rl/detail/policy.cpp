#include "troupe/rl/detail/policy.hpp"

#include <fmt/format.h>

#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe::detail {

Policy::Normalizer::Normalizer(const Module& parent, std::int64_t width)
    : Module(parent, "normalizer"),
      mean(*this, "mean", {width}, 0, 0),
      variance(*this, "variance", {width}, 1, 0),
      next_mean(*this, "next_mean", {width}, 0, 0),
      next_variance(*this, "next_variance", {width}, 1, 0) {}

TensorType Policy::observations(Shape leading) const {
  const TensorType& one = world.spaces.observation;
  leading.insert(leading.end(), one.shape.begin(), one.shape.end());
  return {one.dtype, std::move(leading)};
}

Tensor Policy::actions(const Tensor& observations, const Tensor& environment_steps) const {
  const bool explores = environment_steps.defined();
  Tensor chosen = explores ? algorithm->explore(prepared(observations), environment_steps)
                           : algorithm->act(prepared(observations, false));
  const rl::Actions& space = world.spaces.actions;
  const Shape shape = space.is_discrete() ? Shape{observations.size(0)} : Shape{observations.size(0), space.width()};
  expect(chosen.defined() && chosen.shape() == shape && is_floating(chosen.dtype()) != space.is_discrete(),
         explores ? "an algorithm's explore" : "an algorithm's act",
         fmt::format("{} {} as its result", space.is_discrete() ? "integers" : "floats", to_string(shape)), {chosen});
  return chosen;
}

Tensor Policy::notes(const Batch& batch) const {
  Tensor notes = algorithm->annotate(transitions(batch));
  const Shape shape{batch.inputs.size(0), layout.notes};
  expect(notes.defined() && notes.shape() == shape, "an algorithm's annotate", to_string(shape) + " as its result",
         {notes});
  return notes;
}

Tensor Policy::prepared(const Tensor& observations, bool for_next_step) const {
  const DType precision = observations.device().default_float;
  if (observations.dtype() == DType::u8) return cast(cast(observations, DType::f32) / 255, precision);
  if (!normalizer) return cast(observations, precision);
  const Tensor mean = (for_next_step ? normalizer->next_mean : normalizer->mean).value();
  const Tensor variance = (for_next_step ? normalizer->next_variance : normalizer->variance).value();
  const Tensor standard = (observations - mean) * rsqrt(variance + 1e-8);
  return cast(clamp(standard, -10, 10), precision);
}

rl::Transitions Policy::transitions(const Batch& batch) const {
  const auto floats = [&](std::int64_t first, std::int64_t count) {
    return slice(batch.targets, 1, first, first + count);
  };
  const auto in_head = [&](std::size_t offset) {
    return squeeze(floats(static_cast<std::int64_t>(offset / sizeof(float)), 1), 1);
  };
  const Tensor actions = floats(ExperienceLayout::head_floats, layout.action_width);
  const std::vector<Tensor> seen = unbind(batch.inputs, 1);
  return {
      .observations = prepared(seen[0]),
      .actions = world.spaces.actions.is_discrete() ? cast(squeeze(actions, 1), DType::i32) : actions,
      .rewards = in_head(offsetof(ExperienceLayout::Head, reward)),
      .terminated = in_head(offsetof(ExperienceLayout::Head, terminated)),
      .next_observations = seen.size() > 1 ? prepared(seen[1]) : Tensor(),
      .notes = layout.notes > 0 ? floats(ExperienceLayout::head_floats + layout.action_width, layout.notes) : Tensor()};
}

}  // namespace troupe::detail
