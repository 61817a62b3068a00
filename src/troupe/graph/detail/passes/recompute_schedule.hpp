#pragma once

// A program is cut at one position. Some instructions before the cut run a second time, as twins, each just before
// the first instruction behind the cut that needs it. All that is behind the cut then reads the twins' results, so the
// originals' die early. A twin is the same op on the same values in the same layout, so it gives the same bytes.

#include "troupe/graph/detail/program.hpp"

namespace troupe::detail {

/// Which instructions have twins, and what that does to the memory of a program that has not yet been through `place`.
class RecomputeSchedule {
 public:
  /// Cuts the program where it takes the most memory. It must outlive the schedule.
  explicit RecomputeSchedule(const Program& program);

  /// The instructions before this position may get twins.
  int cut() const { return cut_; }

  /// The most bytes that live at once, as of the last call of `measure`.
  std::size_t peak() const { return peak_; }
  void measure();

  /// The bytes that a twin of this instruction would free at the cut; 0 if it has one.
  std::size_t held_by(int position) const;

  /// Whether any of those wait, unread, at the peak.
  bool waits_at_peak(int position) const;

  /// The instruction with all that its twin would need run first, and all twins that would need it.
  std::vector<int> chain_through(int position);

  /// Gives the instruction a twin, and likewise those whose results it needs and are gone.
  void drop(int position);

  /// The program with the twins in it.
  Program program() const;

 private:
  static constexpr int none = -1;

  struct Uses {
    int writer = none;  ///< Only a temporary has one.
    std::vector<int> readers;
    int home = none;      ///< The temporary that it will lie in, which is mostly itself; none for a slot.
    bool pinned = false;  ///< `place` would lay a twin of it out otherwise, or it is stored.
  };

  struct Run {
    int position = 0;
    bool twin = false;
  };

  /// Counts runs. The times are those of one block of memory.
  struct Life {
    int first = none;
    int last = none;
    int last_before_cut = none;
    int first_behind_cut = none;
  };

  void find_homes();
  void pin_parts();
  bool lies_in(int concat, std::size_t part) const;

  bool is_kept(int value) const;
  bool is_dropped(int value) const { return !uses_[value].pinned && twins_[uses_[value].writer]; }
  bool is_twin(const Run& run, int value) const { return (run.twin || run.position >= cut_) && is_dropped(value); }
  int block_of(const Run& run, int value) const;
  std::size_t bytes_of(int block) const { return program_.values[block / 2].bytes; }
  std::size_t overwritten(const Run& run, int time) const;

  std::vector<Run> runs() const;
  std::vector<int> ancestors(int position, bool with_twins);

  const Program& program_;
  std::vector<Uses> uses_;
  std::vector<bool> twins_;
  int cut_;

  std::vector<Life> lives_;  ///< For each value that of the original, and then that of its twin.
  std::size_t peak_ = 0;
  int peak_time_ = 0;

  std::vector<bool> seen_;  ///< All false between calls.
};

}  // namespace troupe::detail
