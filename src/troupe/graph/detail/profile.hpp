#pragma once

#include "troupe/graph/detail/backend.hpp"
#include "troupe/graph/detail/program.hpp"

namespace troupe::detail {

/// Times each kernel of a program over some runs after the first few, and then prints a table to the standard error.
class Profile {
 public:
  Profile(Backend& backend, const Program& program);

  /// Queues a mark before the instruction at this position, or behind the last.
  void mark(int position) { events_[position]->record(); }

  /// Waits for the instructions from `begin` up to `end`, which have been queued with their marks.
  void collect(int begin, int end);

 private:
  void print() const;

  const Program& program_;
  std::vector<std::unique_ptr<Event>> events_;
  std::vector<std::chrono::nanoseconds> times_;
  int runs_ = 0;
};

}  // namespace troupe::detail
