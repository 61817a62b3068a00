#include "cluster/worker.hpp"

#include "cluster/plan.hpp"

namespace troupe::cluster {

using namespace actors;

Worker::Worker(Environment& environment, Options options)
    : load_progress_(std::move(options.load_progress)),
      stats_(environment),
      uplink_(environment, "worker's uplink"),
      worker_(environment, "device worker", Thread::own),
      checkpoint_client_(environment, "checkpoint client", Thread::own),
      aggregator_(environment, "gradient aggregator", Thread::own) {
  const WorkerConfig& worker_config = options.worker_config;
  const Endpoint coordinator = Endpoint::parse(worker_config.coordinator);
  const ToCoordinator learner([this](auto message) { uplink_.send(Message(std::move(message))); });

  WorkerHello hello = worker_config.hello;
  hello.build = options.build;
  hello.pid = environment.pid();
  hello.gpu = options.device.identity;
  hello.device_name = options.device.name;

  const MemoryBudget budget{.device = options.device.device,
                            .bytes = worker_config.memory,
                            .sharers = worker_config.sharers,
                            .host_bytes = options.host_memory};
  const bool is_planned_for = worker_config.shares_disk;  // A coordinator knows the memory of its own agent's workers.
  const auto load = [load = std::move(options.load), budget = budget, is_planned_for](const Welcome& welcome) mutable {
    PlannedJob loaded{load(welcome.job)};
    budget.workers = welcome.planned_workers;
    if (welcome.sharding.settled()) loaded.job.train.sharding = welcome.sharding;
    if (is_planned_for && !welcome.sharding.has_owners()) return loaded;
    const Plan plan = choose_plan(*loaded.workload, loaded.job, budget);
    expect_fit(plan);
    loaded.job.train.sharding = plan.sharding;
    loaded.capacity = plan.capacity;
    if (!welcome.sharding.settled()) loaded.reason = plan.reason;
    return loaded;
  };

  uplink_.start(environment.root(),
                Uplink::Options{.coordinator = coordinator,
                                .token = worker_config.token,
                                .hello = hello,
                                .heartbeat = [this, &environment] { return heartbeat(environment); },
                                .watcher = aggregator_,
                                .deliver = [this](Message order) { deliver(std::move(order)); }});
  worker_.start(environment.root(), DeviceWorker::Options{.load = load,
                                                          .device = options.device.device,
                                                          .arithmetic = options.device.arithmetic,
                                                          .threads = worker_config.threads,
                                                          .fair_threads = worker_config.fair_threads,
                                                          .stats = &stats_,
                                                          .learner = learner,
                                                          .aggregator = aggregator_,
                                                          .client = checkpoint_client_});
  checkpoint_client_.start(environment.root(),
                           CheckpointClient::Options{coordinator, worker_config.token, worker_config.shares_disk,
                                                     &stats_, worker_, learner});
  aggregator_.start(environment.root(),
                    GradientAggregator::Options{.make_transport = std::move(options.make_transport),
                                                .transport = {.device = options.device.device,
                                                              .advertised_host = worker_config.advertise,
                                                              .shares_gpu = worker_config.shares_gpu},
                                                .stats = &stats_,
                                                .worker = worker_,
                                                .learner = learner});
  if (GpuMeter meter = environment.gpu_meter(options.device.identity)) {
    gpu_watch_.emplace(environment, "GPU watch", Thread::own).start(environment.root(), std::move(meter), stats_);
  }
}

Heartbeat Worker::heartbeat(const Environment& environment) {
  Heartbeat beat = stats_.take();
  beat.progress += load_progress_();
  beat.vitals.memory = environment.memory();
  for (const Mailbox* const mailbox :
       {&uplink_.mailbox(), &worker_.mailbox(), &checkpoint_client_.mailbox(), &aggregator_.mailbox()}) {
    beat.vitals.mail += mailbox->waiting();
  }
  return beat;
}

void Worker::deliver(Message message) const {
  handle(std::move(message), Match{
                                 [&](Welcome welcome) { aggregator_.send(std::move(welcome)); },
                                 [&](Halt halt) { aggregator_.send(halt); },
                                 [&](Form form) {
                                   worker_.send(form);  // First, so that it comes before the aggregator's Cleared.
                                   aggregator_.send(std::move(form));
                                 },
                                 [&](Assign assign) { worker_.send(assign); },
                                 [&](Commit commit) { worker_.send(std::move(commit)); },
                                 [&](Evaluate evaluate) { worker_.send(evaluate); },
                                 [&](Snapshot snapshot) { worker_.send(std::move(snapshot)); },
                             });
}

}  // namespace troupe::cluster
