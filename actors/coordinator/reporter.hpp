#pragma once

// - It follows the log as a file, so however slow it is, nothing queues up for it and nobody waits for it.
// - The curves and the event file are a function of the log. A start and a rewind read that from its first line.

#include "actors/coordinator/events.hpp"
#include "actors/runtime/actor.hpp"
#include "monitoring/event_file.hpp"
#include "monitoring/report.hpp"
#include "monitoring/trace.hpp"

namespace troupe::actors {

/// Keeps what is for people to look at: the terminal view, report.html, TensorBoard's events and the trace. It has a
/// thread of its own, and a disk that fails costs only a warning.
class Reporter : public Actor {
 public:
  struct Options {
    SharedBoard* board = nullptr;
    bool tracing = false;
    std::function<bool()> is_followed;  ///< Whether a browser has the live page open.
  };

  Reporter(Mailbox& mailbox, const Run& run, Options options);

  void on(const Traced& traced);

  /// The job's, which this actor ends with once all is written.
  void on(Outcome outcome);

 private:
  Disk& disk() const { return environment().disk(); }
  void tick();
  void start_over();
  bool read_on();
  void post_history();
  void draw();
  void save_report();
  void save_trace();
  void summarise(const Board& board) const;
  bool tolerate(const std::function<void()>& writing);
  void complain(std::string_view fault);

  const Run& run_;
  Options options_;
  SharedBoard& board_ = *options_.board;
  Log::Extent read_;
  History history_;
  std::optional<EventFile> events_;  ///< Unset once it has missed a write.
  bool has_report_ = false;
  Time next_report_;
  Trace trace_;
  std::optional<Time> trace_due_;
  bool has_trace_ = false;
  Time next_warning_;
};

}  // namespace troupe::actors
