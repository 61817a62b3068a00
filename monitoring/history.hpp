#pragma once

#include <deque>
#include <set>

#include "monitoring/readings.hpp"
#include "run/log.hpp"

namespace troupe::monitoring {

/// Something that happened to a job, for its time line.
struct Mark {
  std::string kind;  ///< A `change` of the log, or "skipped", "started", "rewound" or "unsaved".
  Step step;
  double time = 0;
  std::string text;
  int workers = -1;       ///< Afterwards, if it changed their number.
  std::int64_t more = 0;  ///< How many of its kind followed at once.
};

/// Keeps the latest few hundred, with texts of bounded length.
void add_mark(std::deque<Mark>& marks, Mark mark);

/// A run's log in bounded space: the longer the run, the more steps make a point.
class History {
 public:
  static constexpr std::size_t max_points = 1024;
  static constexpr std::size_t max_evaluations = 512;
  static constexpr std::size_t max_replies = 5;

  /// A stretch of steps. Its loss and norm are of those that were not skipped, and NaN if all were.
  struct Point {
    Step step;  ///< The last, which the next three are of.
    double time = 0;
    double learning_rate = 0;
    int workers = 0;

    std::int64_t steps = 0;
    std::int64_t samples = 0;
    std::int64_t finite = 0;
    double loss_sum = 0;
    double norm_sum = 0;
    double least_loss = std::numeric_limits<double>::infinity();
    double most_loss = -std::numeric_limits<double>::infinity();

    struct Mean {
      double sum = 0;
      std::int64_t count = 0;
    };
    std::vector<Mean> figures;  ///< Of the first of `figure_names`.

    double loss() const { return loss_sum / static_cast<double>(finite); }
    double norm() const { return norm_sum / static_cast<double>(finite); }
    void absorb(const Point& later);
  };

  void add(const LogEntry& entry);

  const std::vector<Point>& points() const { return points_; }

  const std::vector<std::string>& figure_names() const { return figure_names_; }

  /// Evenly thinned out, but always with the latest.
  const std::vector<Evaluation>& evaluations() const { return evaluations_; }
  const std::deque<Mark>& marks() const { return marks_; }

  /// Those of the latest evaluations that had any.
  const std::map<Step, std::vector<run::Reply>>& replies() const { return replies_; }

  /// The starts that any worker has joined.
  const std::deque<Mark>& starts() const { return starts_; }

  /// How often a worker has taken a slot that another had had in the same start.
  std::int64_t restarts(int slot) const { return restarts_.contains(slot) ? restarts_.at(slot) : 0; }

 private:
  void add_step(const LogEntry& entry, const LogEntry::Stepped& stepped);
  void add_evaluation(Evaluation evaluation);
  void add_members(const LogEntry& entry, const LogEntry::Members& members);

  std::vector<Point> points_;
  std::vector<std::string> figure_names_;
  std::int64_t steps_a_point_ = 1;
  std::vector<Evaluation> evaluations_;
  std::int64_t evaluated_ = 0;
  std::int64_t evaluation_stride_ = 1;
  std::map<Step, std::vector<run::Reply>> replies_;
  std::deque<Mark> marks_;
  std::deque<Mark> starts_;
  std::set<int> taken_slots_;  ///< In the latest start.
  std::map<int, std::int64_t> restarts_;
};

}  // namespace troupe::monitoring
