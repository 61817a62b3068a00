#include "cluster/coordinator.hpp"

#include "monitoring/exposition.hpp"
#include "monitoring/report.hpp"
#include "troupe/data/dataset.hpp"

namespace troupe::cluster {

using namespace actors;

namespace {

/// The shared thread ticks once a second at least.
constexpr std::chrono::seconds unresponsive_after{10};

/// A live page asks once a second.
constexpr std::chrono::seconds followed_for{3};

Naming naming_of(const Workload& workload) {
  const data::Splits* const data = workload.data();
  if (data == nullptr || !data->valid) return {};
  return {workload.outline().classes, [samples = data->valid](std::int64_t index) {
            const auto [place, excerpt] = samples->source(index);
            return std::pair(place, excerpt);
          }};
}

}  // namespace

Coordinator::Coordinator(Environment& environment, Run run, const Options& options)
    : environment_(environment),
      run_(std::move(run)),
      last_tick_(environment.now()),
      membership_(environment, "membership"),
      reporter_(environment, "reporter", Thread::own),
      metrics_(environment, "metric processor", Thread::own),
      learner_(environment, "learner"),
      checkpointer_(environment, "checkpointer", Thread::own) {
  membership_.start(environment.root(), run_,
                    Membership::Options{.build = options.build,
                                        .local = options.quorum.local,
                                        .planned_workers = options.quorum.expected,
                                        .listener = options.listener,
                                        .on_tick = [this] { last_tick_ = environment_.now(); },
                                        .learner = learner_,
                                        .metrics = metrics_,
                                        .checkpointer = checkpointer_});
  reporter_.start(membership_, run_,
                  Reporter::Options{.board = &board_, .tracing = options.trace.has_value(), .is_followed = [this] {
                                      return environment_.now() < followed_until_.load();
                                    }});
  metrics_.start(reporter_, run_,
                 MetricProcessor::Options{.coordinator = to_string(options.listener->endpoint()),
                                          .metrics = options.metrics_url,
                                          .board = &board_,
                                          .learner = learner_,
                                          .checkpointer = checkpointer_,
                                          .reporter = reporter_,
                                          .naming = naming_of(*run_.workload)});
  learner_.start(metrics_, run_,
                 Learner::Options{.quorum = options.quorum,
                                  .trace = options.trace,
                                  .membership = membership_,
                                  .metrics = metrics_,
                                  .log = metrics_,
                                  .checkpointer = checkpointer_});
  checkpointer_.start(learner_, run_, Checkpointer::Options{.learner = learner_});
}

std::optional<Page> Coordinator::page(std::string_view path) const {
  const auto report = [&] { return report_data(run_, board_.copy(), environment_.unix_time(), Audience::live); };
  if (path == "/metrics") return Page{"text/plain; version=0.0.4; charset=utf-8", scrape()};
  if (path == "/") return Page{"text/html; charset=utf-8", report_page(report())};
  if (path == "/report.json") {
    followed_until_ = environment_.now() + followed_for;
    return Page{"application/json", report()};
  }
  if (path == "/status") return Page{"application/json", board_.copy().status.to_json()};
  if (path != "/healthz") return std::nullopt;
  const bool responsive = environment_.now() < last_tick_.load() + unresponsive_after;
  return Page{"text/plain", responsive ? "ok\n" : "the coordinator has stopped serving its links\n", responsive};
}

std::string Coordinator::scrape() const {
  ProcessFigures process{environment_.unix_time(), environment_.memory()};
  for (const Mailbox* const mailbox : {&membership_.mailbox(), &reporter_.mailbox(), &metrics_.mailbox(),
                                       &learner_.mailbox(), &checkpointer_.mailbox()}) {
    process.mail[mailbox->name()] = mailbox->waiting();
  }
  return expose(board_.copy(), process);
}

}  // namespace troupe::cluster
