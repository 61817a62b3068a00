// How a job ends, and what it then says.

#include <fmt/format.h>

#include <algorithm>

#include "actors/coordinator/learner.hpp"
#include "monitoring/wording.hpp"
#include "run/final_model.hpp"

namespace troupe::actors {

void Learner::end_early(const Origin& origin) {
  const auto& [reason, code] = *stopping_;
  const Step saved = saves_.newest();
  if (origin.version.step > saved) {
    return finish({Outcome::Code::failed, fmt::format("{}, and could not save: {}", reason, saves_.last_fault())});
  }
  if (saved == Step() && code != Outcome::Code::stopped) return finish({code, reason});
  if (saved == Step() && short_handed_for_ > run_.deadlines().patience) return finish({Outcome::Code::failed, reason});

  const auto folder = environment().disk().locate(run_.folder.root);
  if (folder != run_.folder.root) {
    return finish({code, fmt::format("{}{}; to resume from step {}, give --out the run's new folder, {}", reason,
                                     describe_best(), saved.number, folder.string())});
  }
  if (code == Outcome::Code::stopped) {
    return finish(
        {code, fmt::format("{}{}; the same command resumes from step {}", reason, describe_best(), saved.number)});
  }
  finish({code, saved > run_.checkpoints.newest ? fmt::format("{}; step {} is saved", reason, saved.number) : reason});
}

std::string Learner::summary() const {
  const std::string end = step_ == run_.schedule.last_step() ? "finished " + count_of(step_.number, "step")
                                                             : fmt::format("finished early, at step {}: {}",
                                                                           step_.number, early_stopping_.reason(step_));
  const std::string model = environment().disk().locate(model_path(environment().disk(), run_.folder)).string();
  if (const Checkpoints::Inventory& saved = saves_.inventory(); run_.job.eval.stopping && saved.best_score) {
    return fmt::format("{}; the model of step {}, with the best {} ({:.4f}), is in {}", end, saved.best.number,
                       run_.job.eval.stopping->metric, *saved.best_score, model);
  }
  return fmt::format("{}{}; the model is in {}", end, describe_best(), model);
}

/// A clause that begins with a semicolon, or nothing if there has been no evaluation.
std::string Learner::describe_best() const {
  const auto best = best_.best();
  if (!best) return "";
  std::string clause =
      fmt::format("; the best held-out {} was {:.4f}, at step {}", best_.metric(), best->score, best->step.number);
  const Checkpoints::Inventory& saved = saves_.inventory();
  if (best->step == step_) return clause;
  if (best->step == saved.best) return clause + " (eval, predict and export take those weights with --best)";
  if (std::ranges::count(saved.steps, best->step) > 0) {
    Disk& disk = environment().disk();
    return fmt::format("{} (those weights are in {})", clause,
                       disk.locate(Checkpoints(disk, run_.folder, {}).folder_of(best->step)).string());
  }
  if (run_.retention.best) return clause + " (those weights were not kept)";
  return fmt::format(R"({} (those weights were not kept; checkpoint.best = "{}" keeps the best))", clause,
                     best_.metric());
}

}  // namespace troupe::actors
