#include "actors/worker/gradient_aggregator.hpp"

#include <algorithm>

#include "collective/parts.hpp"
#include "collective/sum_tree.hpp"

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
  if (form.size > 1) {
    if (form.rank == 0) rendezvous_.clear();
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

void GradientAggregator::on(const Reduce& reduce) {
  if (!in(reduce.generation)) return;
  collective::Communicator& communicator = *group_->communicator;
  const Time asked = now();
  communicator.await(reduce.complete);
  const std::span<float> data = reduce.buffers.front();
  if (reduce.tree) {
    collective::finish_tree(communicator, reduce.tree->runs, reduce.buffers);
  } else if (reduce.parts.empty()) {
    collective::all_reduce(communicator, data, reduce.roundable);
  } else {
    const std::int64_t owned = reduce.parts.back().end;
    if (owned > 0) collective::reduce_scatter(communicator, data.first(owned), reduce.parts, reduce.roundable);
    if (owned < std::ssize(data)) communicator.all_reduce(data.subspan(owned));
  }
  options_.stats->note_reduced(data.size_bytes());
  if (options_.stats->traces(reduce.step)) trace(reduce, asked);
  if (reduce.last) then([this] { options_.worker.send(Summed{group_->generation}); });
}

void GradientAggregator::trace(const Reduce& reduce, Time asked) {
  then([this, asked, span = Span{Span::Activity::bucket, reduce.step, reduce.bucket}] {
    const Time began = std::max(asked, std::exchange(last_bucket_done_, now()));
    options_.stats->trace(span, began, last_bucket_done_);
  });
}

void GradientAggregator::on(const Distribute& distribute) {
  if (!in(distribute.generation)) return;
  group_->communicator->all_gather(distribute.parameters, *distribute.slices);
  then([this] { options_.worker.send(Spread{group_->generation}); });
}

// Unlike other collectives, a broadcast never ends well with garbage, so what it brings needs no vote.
void GradientAggregator::on(const Share& share) {
  if (!in(share.generation)) return;
  group_->sizes.assign(share.roots.size(), share.parcel->size());
  for (auto root = static_cast<int>(share.roots.begin); std::uint64_t& size : group_->sizes) {
    group_->communicator->broadcast(std::as_writable_bytes(std::span(&size, 1)), root++);
  }
  then([this, share] { broadcast_parcels(share); });
}

void GradientAggregator::broadcast_parcels(const Share& share) {
  Group& group = *group_;
  for (std::uint64_t total = 0; const std::uint64_t size : group.sizes) {
    share.check_size(size);
    share.check_size(total += size);
  }
  group.parcels.assign(group.sizes.size(), {});
  if (!share.keep) group.passing.resize(std::ranges::max(group.sizes));
  for (std::size_t i = 0; i < group.sizes.size(); ++i) {
    const int root = static_cast<int>(share.roots.begin) + static_cast<int>(i);
    const bool ours = root == group.communicator->rank();
    if (ours) group.parcels[i] = std::move(*share.parcel);
    if (share.keep) group.parcels[i].resize(group.sizes[i]);
    const std::span place = std::span(ours || share.keep ? group.parcels[i] : group.passing).first(group.sizes[i]);
    if (!place.empty()) group.communicator->broadcast(place, root);
  }
  then([this] {
    group_->passing = Bytes();
    options_.worker.send(Shared{group_->generation, std::make_shared<std::vector<Bytes>>(std::move(group_->parcels))});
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
