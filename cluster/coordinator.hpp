#pragma once

#include "actors/coordinator/checkpointer.hpp"
#include "actors/coordinator/learner.hpp"
#include "actors/coordinator/membership.hpp"
#include "actors/coordinator/metric_processor.hpp"

namespace troupe::cluster {

/// The actors of a coordinator. Each is supervised by the next that has something to do at the job's end, so a failure
/// anywhere takes the same way out as success: Checkpointer, Learner, MetricProcessor (which writes it down),
/// Membership (which tells the members), the process.
class Coordinator {
 public:
  struct Options {
    std::string build;
    actors::Quorum quorum;
    actors::Listener* listener = nullptr;
    std::string metrics_url;
  };

  Coordinator(actors::Environment& environment, actors::Run run, const Options& options);

  /// Takes a request to save and stop, or an outcome to end the job with.
  actors::Address<actors::Stop, actors::Outcome> address() const { return learner_; }

  std::string scrape() const { return gauges_.scrape(); }

 private:
  actors::Run run_;
  actors::Gauges gauges_;
  actors::Spawned<actors::Membership> membership_;
  actors::Spawned<actors::MetricProcessor> metrics_;
  actors::Spawned<actors::Learner> learner_;
  actors::Spawned<actors::Checkpointer> checkpointer_;
};

}  // namespace troupe::cluster
