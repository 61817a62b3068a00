#include "cluster/coordinator.hpp"

namespace troupe::cluster {

using namespace actors;

Coordinator::Coordinator(Environment& environment, Run run, const Options& options)
    : run_(std::move(run)),
      membership_(environment, "membership"),
      metrics_(environment, "metric processor", Thread::own),
      learner_(environment, "learner"),
      checkpointer_(environment, "checkpointer", Thread::own) {
  membership_.start(environment.root(), run_,
                    Membership::Options{.build = options.build,
                                        .local = options.quorum.local,
                                        .min_workers = options.quorum.min_workers,
                                        .listener = options.listener,
                                        .learner = learner_,
                                        .metrics = metrics_,
                                        .checkpointer = checkpointer_});
  metrics_.start(membership_, run_,
                 MetricProcessor::Options{.coordinator = to_string(options.listener->endpoint()),
                                          .metrics = options.metrics_url,
                                          .gauges = &gauges_,
                                          .learner = learner_,
                                          .checkpointer = checkpointer_});
  learner_.start(metrics_, run_,
                 Learner::Options{.quorum = options.quorum,
                                  .membership = membership_,
                                  .metrics = metrics_,
                                  .log = metrics_,
                                  .checkpointer = checkpointer_});
  checkpointer_.start(learner_, run_, Checkpointer::Options{.learner = learner_, .metrics = metrics_});
}

}  // namespace troupe::cluster
