#include "cluster/plan.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <span>
#include <tuple>

#include "actors/worker/share_of_steps.hpp"
#include "troupe/core/error.hpp"

namespace troupe::cluster {
namespace {

using Sharding = Job::Sharding;
using Strategy = Job::Strategy;

constexpr std::size_t gibibyte = std::size_t{1} << 30;

/// An activation budget that nothing meets, and so asks for all the recomputation that helps.
constexpr std::uint64_t least_activations = 1;

std::int64_t share_of(std::int64_t count, std::int64_t parts) { return (count + parts - 1) / parts; }

/// The largest size up to `wanted` that fits, among those that cut `wanted` into equal parts as nearly as can be; or 1.
std::int64_t largest_part(std::int64_t wanted, const std::function<bool(std::int64_t)>& fits) {
  if (fits(wanted)) return wanted;
  std::int64_t fitting = 1;
  for (std::int64_t too_large = wanted; too_large - fitting > 1;) {
    const std::int64_t middle = (fitting + too_large) / 2;
    (fits(middle) ? fitting : too_large) = middle;
  }
  return share_of(wanted, share_of(wanted, fitting));
}

/// What the job allows, the fastest first. A second copy is given up last, since without it a death loses steps.
std::vector<Sharding> candidates_for(const Job::Train& train, const Outline& outline) {
  const Sharding& given = train.sharding;
  std::vector<Strategy> strategies{given.strategy};
  if (given.strategy == Strategy::automatic)
    strategies = {Strategy::allreduce, Strategy::sharded, Strategy::fully_sharded};
  std::erase_if(strategies, [&](Strategy strategy) { return strategy > outline.most_sharded; });
  if (strategies.empty()) {
    throw InputError(
        fmt::format(R"(train.strategy is "{}", and this job needs more of the model on each worker; leave it out)",
                    name_of(given.strategy)));
  }
  std::vector<Sharding> candidates;
  for (const int copies : {2, 1}) {
    if (given.copies != 0 && copies != given.copies) continue;
    for (const Strategy strategy : strategies) candidates.push_back({strategy, copies, given.activation_budget});
    if (!may_choose_recomputation(train)) continue;
    for (const Strategy strategy : strategies) candidates.push_back({strategy, copies, least_activations});
  }
  return candidates;
}

/// As in "sharded with one copy and recomputation".
std::string describe_sharding(const Sharding& sharding) {
  std::string text(name_of(sharding.strategy));
  if (sharding.has_owners()) text += sharding.copies == 1 ? " with one copy" : " with two copies";
  if (sharding.activation_budget > 0) text += sharding.has_owners() ? " and recomputation" : " with recomputation";
  return text;
}

class Planner {
 public:
  Planner(const Workload& workload, const Job& job, const MemoryBudget& budget)
      : workload_(workload), job_(job), budget_(budget), candidates_(candidates_for(job.train, workload.outline())) {}

  Plan choose() {
    std::optional<std::int64_t> fixed = job_.train.micro_batch;
    if (!fixed && workload_.outline().micro_batch_matters) fixed = micro_batch_by_job_alone();
    const std::int64_t wanted = fixed.value_or(share_of(job_.train.batch, budget_.workers));
    const std::int64_t least = fixed.value_or(1);
    if (!needs(candidates_.front(), least)) return plan_without_sizes(wanted);

    const auto chosen = std::ranges::find_if(candidates_, [&](const Sharding& each) { return fits(each, least); });
    if (chosen == candidates_.end()) return refusal(least);
    // Without recomputation a smaller micro-batch is faster than a larger one with it, so the same goes for more of it.
    const bool must_recompute = chosen->activation_budget != job_.train.sharding.activation_budget;
    Plan plan = must_recompute ? plan_of(with_least_recomputation(roomiest(*chosen, least), least), least)
                               : plan_of(*chosen, fixed ? wanted : largest_micro_batch(*chosen, wanted));
    plan.reason = shortage_on_host(plan);
    plan.fits = plan.reason.empty();
    if (plan.fits) plan.reason = why(plan, {candidates_.begin(), chosen}, least);
    return plan;
  }

 private:
  /// Each answer takes a trace of the model, so none is asked for twice.
  const std::optional<MemoryNeeds>& needs(const Sharding& sharding, std::int64_t micro_batch) {
    const auto [entry, is_new] = needs_.try_emplace({sharding.strategy, sharding.activation_budget, micro_batch});
    if (is_new) {
      Job job = job_;
      job.train.sharding = sharding;
      job.train.micro_batch = micro_batch;
      const Timeline timeline(job, workload_.outline().train_samples);
      entry->second = workload_.memory(job, actors::buffers_needed(timeline, job.train));
    }
    return entry->second;
  }

  Footprint footprint(const Sharding& sharding, std::int64_t micro_batch, int workers = 0) {
    MemoryBudget budget = budget_;
    if (workers > 0) budget.workers = workers;
    return footprint_of(needs(sharding, micro_batch).value(), sharding, job_.edition, budget);
  }

  bool fits(const Sharding& sharding, std::int64_t micro_batch, int workers = 0) {
    return budget_.bytes == 0 || footprint(sharding, micro_batch, workers).needed <= budget_.bytes;
  }

  Sharding smallest(std::span<const Sharding> among, std::int64_t micro_batch) {
    return *std::ranges::min_element(among, {},
                                     [&](const Sharding& each) { return footprint(each, micro_batch).needed; });
  }

  /// The strategy that leaves the most room for activations. A slower one has to gain a twentieth of the memory.
  Sharding roomiest(Sharding best, std::int64_t micro_batch) {
    const auto needed = [&](Strategy strategy) { return footprint({strategy, best.copies}, micro_batch).needed; };
    for (const Strategy strategy : {Strategy::sharded, Strategy::fully_sharded}) {
      if (strategy > workload_.outline().most_sharded) break;
      const Sharding other{strategy, best.copies, best.activation_budget};
      if (needed(strategy) + (budget_.bytes / 20) < needed(best.strategy) && fits(other, micro_batch)) best = other;
    }
    return best;
  }

  /// About the largest activation budget that fits, given one that does. The first guess is nearly all the room that
  /// there is. It can be off, since the arena also holds scratch memory and gathered weights.
  Sharding with_least_recomputation(Sharding fitting, std::int64_t micro_batch) {
    const Footprint all_kept = footprint({fitting.strategy, fitting.copies}, micro_batch);
    const std::size_t room = budget_.bytes - (all_kept.needed - all_kept.memory.activations);
    const std::size_t negligible = (room / 100) + 1;
    Sharding guess{fitting.strategy, fitting.copies, room - (room / 200)};
    for (std::uint64_t too_large = all_kept.memory.activations; too_large > fitting.activation_budget + negligible;) {
      if (fits(guess, micro_batch)) {
        fitting = guess;
        if (footprint(guess, micro_batch).needed + negligible >= budget_.bytes) break;
      } else {
        too_large = guess.activation_budget;
      }
      guess.activation_budget = std::midpoint(fitting.activation_budget, too_large);
    }
    return fitting;
  }

  std::int64_t largest_micro_batch(const Sharding& sharding, std::int64_t wanted) {
    if (budget_.bytes == 0) return largest_modest_part(wanted);
    return largest_part(wanted, [&](std::int64_t size) { return fits(sharding, size); });
  }

  /// For when the memory is not known or must not matter: little enough for a laptop.
  std::int64_t largest_modest_part(std::int64_t wanted) {
    return largest_part(wanted, [&](std::int64_t size) {
      return needs({Strategy::allreduce, 2}, size).value_or(MemoryNeeds()).base.activations <= 4 * gibibyte;
    });
  }

  /// Enough parts for the eight GPUs of a machine, and enough samples for BatchNorm.
  std::int64_t micro_batch_by_job_alone() {
    const std::int64_t parts = std::clamp<std::int64_t>(job_.train.batch / 32, 1, 8);
    return largest_modest_part(share_of(job_.train.batch, parts));
  }

  Plan plan_without_sizes(std::int64_t micro_batch) const {
    return {.sharding = candidates_.front(), .micro_batch = micro_batch, .runtime = runtime_bytes(budget_)};
  }

  Plan plan_of(const Sharding& sharding, std::int64_t micro_batch) {
    const Footprint taken = footprint(sharding, micro_batch);
    return {.sharding = sharding,
            .micro_batch = micro_batch,
            .memory = taken.memory,
            .runtime = runtime_bytes(budget_),
            .capacity = taken.capacity,
            .state = needs(sharding, micro_batch).value().state,
            .recomputation = needs(sharding, micro_batch).value().recomputation};
  }

  std::string why(const Plan& plan, std::span<const Sharding> tried, std::int64_t micro_batch) {
    const Sharding& chosen = plan.sharding;
    const bool recomputes = chosen.activation_budget > 0;
    std::vector<Sharding> faster(tried.begin(), tried.end());
    std::erase_if(faster, [&](const Sharding& each) {
      return each.copies == chosen.copies && each.activation_budget == least_activations;
    });
    if (faster.empty()) {
      const bool is_choice = job_.train.sharding.strategy == Strategy::automatic || chosen.has_owners();
      return is_choice && budget_.bytes > 0 ? describe_sharding(chosen) + " fits" : "";
    }
    const Sharding nearest = smallest(faster, micro_batch);
    return fmt::format("{}{} is the best that fits, since {} needs {} and a worker has {}", describe_sharding(chosen),
                       recomputes ? fmt::format(" ({})", describe_recomputation(plan)) : "", describe_sharding(nearest),
                       amount(footprint(nearest, micro_batch).needed), amount(budget_.bytes));
  }

  std::string shortage_on_host(const Plan& plan) {
    constexpr std::size_t libraries = gibibyte;
    const bool is_central = plan.sharding.strategy == Strategy::central;
    const int savers = is_central ? std::min(budget_.host_sharers, plan.sharding.copies) : budget_.host_sharers;
    const std::size_t saving = savers * footprint(plan.sharding, plan.micro_batch).saving;
    const std::size_t loading = budget_.host_sharers * needs(plan.sharding, plan.micro_batch).value().loading;
    const std::size_t need = std::max(saving, loading) + libraries;
    if (need <= budget_.host_bytes.value_or(need)) return "";
    return fmt::format(
        "loading and saving this job take {} of the machine's own memory, beside the GPU's, and it may use {}; give "
        "the job more",
        amount(need), amount(budget_.host_bytes.value_or(0)));
  }

  /// The fewest with which a candidate fits, if there are any such.
  std::optional<int> workers_needed(std::int64_t micro_batch) {
    constexpr int most_workers = 4096;
    for (int workers = budget_.workers + 1; workers <= most_workers; ++workers) {
      const auto fits_then = [&](const Sharding& each) { return fits(each, micro_batch, workers); };
      if (std::ranges::any_of(candidates_, fits_then)) return workers;
    }
    return std::nullopt;
  }

  /// Changes of which each alone would make the job fit.
  std::vector<std::string> remedies(const Sharding& least, std::int64_t micro_batch) {
    std::vector<std::string> found;
    if (fits(least, 1)) found.push_back(fmt::format("train.micro_batch = {}", largest_micro_batch(least, micro_batch)));
    const auto would_fit = [&](const Sharding& given, bool may_recompute) {
      Job::Train train = job_.train;
      train.sharding = given;
      train.may_recompute = may_recompute;
      return std::ranges::any_of(candidates_for(train, workload_.outline()),
                                 [&](const Sharding& each) { return fits(each, micro_batch); });
    };
    const auto [strategy, copies, activations] = job_.train.sharding;
    const bool may_recompute = job_.train.may_recompute;
    if (would_fit(job_.train.sharding, true)) found.emplace_back("leaving train.gradient_checkpointing unset");
    if (would_fit({Strategy::automatic, copies, activations}, may_recompute)) {
      found.emplace_back(R"(train.strategy = "auto")");
    }
    if (would_fit({strategy, 1, activations}, may_recompute)) found.emplace_back("train.copies = 1");
    if (const auto workers = workers_needed(micro_batch)) {
      const char* const place = budget_.device.kind == Device::Kind::cpu ? "more machines" : "more GPUs";
      found.push_back(fmt::format("{} workers with as much memory each (on {})", *workers, place));
    }
    return found;
  }

  std::string last_resort(const Sharding& least, std::int64_t micro_batch) {
    const MemoryNeeds& all = needs(least, micro_batch).value();
    const MemoryPlan& base = all.base;
    if (!all.advice.empty() && 2 * base.data > base.total()) return "use more memory or " + all.advice;
    const bool is_mostly_frozen = least.strategy == Strategy::fully_sharded && base.parameters > base.activations;
    return fmt::format("{}use more memory or make the model smaller",
                       is_mostly_frozen ? "every worker holds all frozen weights, so " : "");
  }

  Plan refusal(std::int64_t micro_batch) {
    const Sharding least = smallest(candidates_, micro_batch);
    const std::vector<std::string> found = remedies(least, micro_batch);
    std::string advice = found.empty() ? last_resort(least, micro_batch) : found.front() + " would fit";
    if (found.size() > 1) advice += fmt::format(", as would {}", fmt::join(std::span(found).subspan(1), ", or "));
    if (found.empty() && budget_.sharers > 1) advice += ", or use fewer workers on that device";

    const Footprint taken = footprint(least, micro_batch);
    Plan plan = plan_of(least, micro_batch);
    plan.fits = false;
    plan.reason = fmt::format(
        "{} the job needs {} on {} under {}, of which {} are {}, and a worker has {} there; {}",
        micro_batch == 1 ? "even for one sample at a time" : fmt::format("with train.micro_batch = {}", micro_batch),
        amount(taken.needed), to_string(budget_.device), describe_sharding(least),
        amount(taken.needed - taken.memory.total()),
        budget_.device.kind == Device::Kind::cpu ? "a reserve and room to save" : "a reserve", amount(budget_.bytes),
        advice);
    return plan;
  }

  const Workload& workload_;
  const Job& job_;
  MemoryBudget budget_;
  std::vector<Sharding> candidates_;
  std::map<std::tuple<Strategy, std::uint64_t, std::int64_t>, std::optional<MemoryNeeds>> needs_;
};

}  // namespace

bool may_choose_recomputation(const Job::Train& train) {
  return train.sharding.strategy == Strategy::automatic && train.may_recompute;
}

Plan choose_plan(const Workload& workload, const Job& job, const MemoryBudget& budget) {
  return Planner(workload, job, budget).choose();
}

std::string describe_recomputation(const Plan& plan) {
  return fmt::format("about {:.0f}% more computation", std::max(1.0, 100 * plan.recomputation));
}

void expect_fit(const Plan& plan) {
  if (!plan.fits) throw InputError(plan.reason);
}

}  // namespace troupe::cluster
