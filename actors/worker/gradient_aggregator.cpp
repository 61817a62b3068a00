#include "actors/worker/gradient_aggregator.hpp"

#include <algorithm>

namespace troupe::actors {

using namespace std::chrono_literals;

void GradientAggregator::on(const LinkOpened& opened) { options_.transport.local_host = opened.local_host; }

void GradientAggregator::on(const Disconnected& disconnected) {
  rendezvous_.clear();  // The Form that gave it to the others may have been lost.
  abort();
  options_.worker.send(disconnected);
}

// The device's thread gets the Welcome only afterwards, since making a transport may set environment variables.
void GradientAggregator::on(const Welcome& welcome) {
  deadlines_ = welcome.deadlines;
  options_.transport.shares_gpu |= welcome.shares_gpu;
  if (!transport_) transport_ = options_.make_transport(options_.transport);
  options_.worker.send(welcome);
}

void GradientAggregator::on(const Halt& halt) {
  // NCCL keeps a thread and a port for each until a group has met there, and many a Halt leads to none.
  if (halt.opens_rendezvous && rendezvous_.empty()) rendezvous_ = transport_->open_rendezvous();
  abort();
  options_.worker.send(Halting{halt, transport_->address(), rendezvous_});
}

void GradientAggregator::on(const Form& form) {
  group_ = std::make_unique<Group>(form.generation);
  if (form.size > 1 || !form.placement.empty()) {
    if (form.rank == 0 && form.size > 1) rendezvous_.clear();
    const auto deadline = std::chrono::ceil<std::chrono::milliseconds>(allowance());
    group_->communicator = transport_->connect({.rank = form.rank,
                                                .size = form.size,
                                                .parent = form.parent,
                                                .rendezvous = form.rendezvous,
                                                .ticket = form.ticket,
                                                .deadline = deadline});
    then([] {});
  }
  clear_when_quiet();
}

void GradientAggregator::on(Communicate communicate) {
  if (!in(communicate.generation)) return;
  const Communicate& order = group_->unfinished.emplace_back(std::move(communicate));
  group_->communicator->await(order.fence);
  order.queue(*group_->communicator);
  if (order.gradient_bytes > 0) options_.stats->note_reduced(order.gradient_bytes);
  if (order.span && options_.stats->traces(order.span->step)) trace(*order.span);
  if (!order.reports) return;
  then([this] {
    for (bool reported = false; !reported; group_->unfinished.pop_front())
      reported = group_->unfinished.front().reports;
    options_.worker.send(Communicated{group_->generation});
  });
}

void GradientAggregator::trace(const Span& span) {
  then([this, span, asked = now()] {
    const Time began = std::max(asked, std::exchange(last_bucket_done_, now()));
    options_.stats->trace(span, began, last_bucket_done_);
  });
}

/// How long forming or aborting a group may take. NCCL needs many seconds on a large cluster.
Duration GradientAggregator::allowance() const {
  const bool nccl = options_.transport.device.kind == Device::Kind::cuda;
  return std::max<Duration>(2 * deadlines_.dead_after, nccl ? 60s : 2s);
}

/// Runs `next` once all that is queued is done, unless the group has failed or been left by then.
void GradientAggregator::then(std::function<void()> next) {
  group_->communicator->then([this, generation = group_->generation, next = std::move(next)](const auto& failure) {
    later([this, generation, next, failure] {
      if (!in(generation) || group_->broken) return;
      if (!failure) return next();
      group_->broken = true;
      options_.learner.send(Broken{generation, failure->peer.value_or(-1), failure->cause});
    });
  });
}

void GradientAggregator::abort() {
  options_.stats->note_abort();
  std::unique_ptr<Group> group = std::move(group_);
  if (!group || !group->communicator) return;
  const Generation generation = group->generation;
  aborting_.emplace(generation, std::move(group)).first->second->communicator->abort([this, generation] {
    later([this, generation] {
      aborting_.erase(generation);
      clear_when_quiet();
    });
  });
  after(allowance(), [this, generation] {
    if (aborting_.contains(generation)) finish({Outcome::Code::failed, "its communicator could not be aborted"});
  });
}

void GradientAggregator::clear_when_quiet() {
  if (group_ && aborting_.empty()) options_.worker.send(Cleared{group_->generation});
}

}  // namespace troupe::actors
