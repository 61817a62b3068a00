#pragma once

#include "actors/coordinator/checkpointer.hpp"
#include "actors/coordinator/learner.hpp"
#include "actors/coordinator/membership.hpp"
#include "actors/coordinator/metric_processor.hpp"
#include "actors/coordinator/reporter.hpp"
#include "actors/runtime/page.hpp"

namespace troupe::cluster {

/// The actors of a coordinator. Each is supervised by the next that has something to do at the job's end, so a failure
/// anywhere takes the same way out as success: Checkpointer, Learner, MetricProcessor (which writes it down), Reporter,
/// Membership (which tells the members), the process.
class Coordinator {
 public:
  struct Options {
    std::string build;
    actors::Quorum quorum;
    actors::Listener* listener = nullptr;
    std::string metrics_url;
    std::optional<Range> trace;  ///< The steps to trace; if empty, the first few.
  };

  Coordinator(actors::Environment& environment, run::Run run, const Options& options);

  /// Takes a request to save and stop, or an outcome to end the job with.
  actors::Address<actors::Stop, actors::Outcome> address() const { return learner_; }

  /// What the metrics port serves at this path. Any thread may call these two, and holds up no actor.
  std::optional<actors::Page> page(std::string_view path) const;
  std::string scrape() const;

 private:
  actors::Environment& environment_;
  run::Run run_;
  actors::SharedBoard board_;
  std::atomic<actors::Time> last_tick_;
  mutable std::atomic<actors::Time> followed_until_;
  actors::Spawned<actors::Membership> membership_;
  actors::Spawned<actors::Reporter> reporter_;
  actors::Spawned<actors::MetricProcessor> metrics_;
  actors::Spawned<actors::Learner> learner_;
  actors::Spawned<actors::Checkpointer> checkpointer_;
};

}  // namespace troupe::cluster
