#pragma once

#include <map>
#include <variant>

#include "run/disk.hpp"
#include "run/step_record.hpp"

namespace troupe::run {

using Scores = std::map<std::string, double>;

struct Evaluation {
  Step step;
  Scores scores;
};

/// What the model has said to one of the job's prompts.
struct Reply {
  std::string prompt;
  std::string answer;
};

/// A line of the log, read back.
struct LogEntry {
  struct Stepped {
    StepResult result;
    std::int64_t samples = 0;
    int workers = 0;
    std::vector<std::pair<std::string, double>> figures;  ///< In place of the result's.
  };

  struct Members {
    int workers = 0;
    std::string change;
    std::string reason;
    std::optional<double> started;  ///< When its coordinator did. Troupe 0.1 logged neither this nor the slot.
    std::optional<int> slot;        ///< Of a worker who has joined.
  };

  Step step;
  double time = 0;
  std::variant<Stepped, Scores, Members> event;
  std::vector<Reply> replies;  ///< Of an evaluation.

  /// Nothing if the line is no event that we know.
  static std::optional<LogEntry> parse(std::string_view line);
};

/// log.jsonl. Lines wait in memory until a `flush` succeeds, so a disk that is full for a while loses none. If
/// another program rotates the file, the log goes on after what is left of it.
class Log {
 public:
  struct End {
    Step step;
    std::optional<Evaluation> evaluation;  ///< Of that step.
  };

  /// How much of the file another thread may read. Between rewinds and rotations, the file only grows.
  struct Extent {
    std::int64_t edition = 0;  ///< Counts the rewinds.
    std::uint64_t bytes = 0;
    std::int64_t rotations = 0;
    std::uint64_t kept = 0;  ///< The bytes that the last rotation left.
  };

  /// Reads only the file's end. A last line that was cut off is dropped by the first `flush`.
  Log(Disk& disk, std::filesystem::path file);

  /// Where the log stood when it was opened.
  const End& end_at_opening() const { return end_; }

  /// All that the file holds, which this reads from end to end.
  std::vector<Evaluation> evaluations() const;

  /// Calls `take` with each whole line of the file, and its line break, for as long as that returns true.
  void read_lines(const std::function<bool(std::string_view line)>& take) const;

  /// The same, with the lines that come before any later step than this one.
  void read_through(Step step, const std::function<void(std::string_view line)>& take) const;

  /// `figures` names those of the step's result.
  void add_step(const StepRecord& record, const Timeline& timeline, std::span<const std::string> figures = {});
  void add_evaluation(const Evaluation& evaluation, std::int64_t samples, double time,
                      const std::map<std::string, CountTable>& tables = {}, const std::vector<Reply>& replies = {});
  void add_members(Step step, double time, int workers, std::string_view reason, std::string_view change,
                   std::optional<double> started = {}, std::optional<int> slot = {});

  /// Drops the steps after `step`, and the evaluations from it on.
  void rewind(Step step);

  /// These throw an Error if the disk fails, and may be called again.
  void flush();
  void sync();

  std::size_t unwritten_bytes() const { return unwritten_.size(); }
  Extent extent() const { return {rewinds_, written_, rotations_, kept_}; }

 private:
  struct Tail {
    Step step;
    std::uint64_t offset = 0;
    std::string text;
  };

  Tail tail_after(Step step) const;
  void follow_rotation();

  Disk& disk_;
  std::filesystem::path file_;
  std::uint64_t written_ = 0;  ///< The log is this many bytes of the file, and then `unwritten_`.
  std::string unwritten_;
  std::int64_t rewinds_ = 0;
  std::int64_t rotations_ = 0;
  std::uint64_t kept_ = 0;
  End end_;
};

}  // namespace troupe::run
