#include "actors/worker/gradient_aggregator.hpp"

#include "collective/sum_tree.hpp"

namespace troupe::actors {

using namespace std::chrono_literals;

void GradientAggregator::on(const LinkOpened& opened) { options_.transport.local_host = opened.local_host; }

void GradientAggregator::on(const Disconnected& disconnected) {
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
  std::string rendezvous = halt.opens_rendezvous ? transport_->open_rendezvous() : "";
  abort();
  options_.worker.send(Halting{halt, transport_->address(), std::move(rendezvous)});
}

void GradientAggregator::on(const Form& form) {
  group_ = std::make_unique<Group>(form.generation);
  if (form.addresses.size() > 1) {
    const auto deadline = std::chrono::ceil<std::chrono::milliseconds>(allowance());
    group_->communicator = transport_->connect({form.rank, form.addresses, form.rendezvous, form.ticket, deadline});
    then([] {});
  }
  clear_when_quiet();
}

void GradientAggregator::on(const Reduce& reduce) {
  if (!in(reduce.generation)) return;
  collective::Communicator& communicator = *group_->communicator;
  communicator.await(reduce.complete);
  if (reduce.tree) {
    collective::finish_tree(communicator, reduce.tree->runs, reduce.slices);
  } else {
    communicator.all_reduce(reduce.slices.front());
  }
  if (reduce.last) then([this] { options_.worker.send(Summed{group_->generation}); });
}

void GradientAggregator::on(const Share& share) {
  if (!in(share.generation)) return;
  group_->parcel = share.parcel;
  group_->parcel_size = share.parcel->size();
  group_->communicator->broadcast(std::as_writable_bytes(std::span(&group_->parcel_size, 1)), share.root);
  then([this, root = share.root, check_size = share.check_size] {
    check_size(group_->parcel_size);
    group_->parcel->resize(group_->parcel_size);
    group_->communicator->broadcast(*group_->parcel, root);
    then([this] { options_.worker.send(Shared{group_->generation, std::move(group_->parcel)}); });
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
