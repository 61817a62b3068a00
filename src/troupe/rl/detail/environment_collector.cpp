#include "troupe/rl/detail/environment_collector.hpp"

#include <fmt/format.h>

#include "troupe/ops/elementwise.hpp"
#include "troupe/rl/detail/evaluator.hpp"
#include "troupe/rl/detail/rollouts.hpp"
#include "troupe/train/acting.hpp"
#include "troupe/train/detail/forward_pass.hpp"

namespace troupe::detail {
namespace {

const Layout::Entry* entry_of(std::span<const Layout::Entry> entries, const std::shared_ptr<Variable>& variable) {
  const auto found = std::ranges::find(entries, variable, &Layout::Entry::variable);
  return found == entries.end() ? nullptr : &*found;
}

/// A source that is not trained stays equal to its target.
std::vector<Assignment> moves_of(const rl::Algorithm::Following& following, const Inference& weights) {
  const Layout& layout = weights.layout;
  const auto sources = ModuleAccess::variables(following.source);
  std::vector<Assignment> moves;
  for (const auto& [name, variable] : ModuleAccess::variables(following.target)) {
    const Layout::Entry* const source = entry_of(layout.trained, sources.at(name));
    const Layout::Entry* const target = entry_of(layout.unused, variable);
    if (source == nullptr) continue;
    if (target == nullptr) {
      throw InputError(fmt::format(
          R"("{}" is of a target network, so it can neither be frozen alone nor get a gradient)", variable->path));
    }
    const TensorType type{DType::f32, {source->range().size()}};
    const Tensor from = placeholder(slot::state, source->offset, type, weights.device);
    const Tensor to = placeholder(slot::common, target->offset - layout.trained_size, type, weights.device);
    moves.push_back({to, following.pace.rate == 1 ? from : to + (following.pace.rate * (from - to))});
  }
  return moves;
}

class EnvironmentCollector final : public Collector, private Acting {
 public:
  EnvironmentCollector(Policy policy, const Setting& setting)
      : policy_(std::move(policy)),
        setting_(setting),
        thread_(policy_.world.timeout, setting.progress),
        experience_(policy_.layout, setting.state),
        rollouts_(policy_, setting.weights, setting.seed, thread_, experience_) {
    for (const auto& following : policy_.algorithm->followings()) {
      moves_.push_back(setting.weights.executor.plan(optimize(moves_of(following, setting.weights))));
    }
  }

  void make_samples(Step step, Range places, std::span<std::byte> inputs, std::span<std::byte> targets) override {
    experience_.sample(setting_.seed, step, places, policy_.observations_a_sample(), inputs.data(), targets.data());
  }

  Tally evaluate(Range samples) override {
    const std::int64_t at_once = std::min(samples.size(), turns().evaluated_at_once());
    auto& evaluator = evaluators_.try_emplace(at_once, policy_, setting_.weights, thread_, at_once).first->second;
    return evaluator.play(samples, [&](Episodes& /*episodes*/) { setting_.may_break_off(); });
  }

  Acting* acting() override { return this; }
  std::uint64_t digest() const override { return experience_.digest(); }

  std::vector<double> figures(Step step) const override {
    const std::int64_t turn = turns().turn_of(step);
    const auto [total, steps] = experience_.latest_episodes(turn);
    return {total, steps, static_cast<double>(turns().transitions_of(turn).end)};
  }

 private:
  const Turns& turns() const { return policy_.layout.turns; }

  std::int64_t groups(Step step) const override { return turns().begins_turn(step) ? turns().groups() : 0; }
  std::span<std::byte> experience(Range groups) override { return experience_.rollout(turns().environments(groups)); }

  void begin(Step step, Range groups) override {
    turn_ = turns().turn_of(step);
    experience_.open(turn_);
    rollouts_.begin(turn_, groups, setting_.state.version());
  }

  bool advance() override {
    const auto until = std::chrono::steady_clock::now() + std::chrono::milliseconds(20);
    while (!rollouts_.advance()) {
      if (std::chrono::steady_clock::now() > until) return false;
    }
    return true;
  }

  void end() override {
    const ExperienceLayout& layout = policy_.layout;
    const auto at = [&](std::int64_t step, std::int64_t environment) {
      auto* const row = reinterpret_cast<float*>(experience_.new_row(step, environment));
      const auto& head = *reinterpret_cast<const Experience::Head*>(row);
      return rl::Rollout::Transition{head.reward, head.terminated != 0, head.terminated != 0 || head.truncated != 0,
                                     std::span(row + layout.floats() - layout.notes, layout.notes)};
    };
    policy_.algorithm->review({turns().time_of(turn_).size(), turns().schedule.environments, at});
    experience_.count_episodes();
  }

  void commit(Step step) override {
    if (turns().begins_turn(step)) {
      experience_.commit();
      rollouts_.note_commit();
    }
    const bool normalizes = policy_.normalizer && (turns().begins_turn(step) || turns().begins_turn(step + 1));
    if (normalizes) update_normalizer(step);
    bool has_moved = false;
    for (std::size_t i = 0; i < moves_.size(); ++i) {
      if (step.number % policy_.algorithm->followings()[i].pace.every != 0) continue;
      moves_[i]->replay(setting_.weights.executor.slots(), moves_[i]->whole());
      has_moved = true;
    }
    if (normalizes || has_moved) setting_.refresh();
  }

  /// At a turn's first step or its last.
  void update_normalizer(Step step) {
    const auto& [executor, layout, device, finish] = setting_.weights;
    const auto variables = ModuleAccess::variables(policy_.normalizer.value());
    const auto address = [&](const std::string& name) {
      return executor.at<float>(slot::common) +
             (entry_of(layout.unused, variables.at(name))->offset - layout.trained_size);
    };
    const std::size_t width = policy_.layout.normalized;
    if (turns().begins_turn(step)) {
      for (const std::string name : {"mean", "variance"})
        executor.backend().copy(address(name), address("next_" + name), width * sizeof(float));
    }
    if (!turns().begins_turn(step + 1)) return;
    const std::vector<float> statistics = experience_.update_normalizer(turns().turn_of(step));
    executor.backend().upload(address("next_mean"), std::as_bytes(std::span(statistics).first(width)));
    executor.backend().upload(address("next_variance"), std::as_bytes(std::span(statistics).last(width)));
  }

  Policy policy_;
  Setting setting_;
  GuardedThread thread_;
  Experience experience_;
  Rollouts rollouts_;
  std::map<std::int64_t, Evaluator> evaluators_;  ///< By how many episodes they play at once.
  std::vector<std::unique_ptr<Plan>> moves_;      ///< For each target network.
  std::int64_t turn_ = 0;
};

}  // namespace

std::unique_ptr<Collector> make_environment_collector(Policy policy, const Collector::Setting& setting) {
  return std::make_unique<EnvironmentCollector>(std::move(policy), setting);
}

}  // namespace troupe::detail
