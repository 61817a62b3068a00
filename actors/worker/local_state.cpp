#include "actors/worker/local_state.hpp"

#include <algorithm>
#include <numeric>

#include "troupe/core/error.hpp"
#include "troupe/train/acting.hpp"

namespace troupe::actors {

LocalState::LocalState(const Workload& workload, const Job& job, const ReplicaOptions& options)
    : workload_(workload), job_(job), options_(options) {
  make_replica();
  if (job.train.sharding.has_owners()) {
    if (ownership() != nullptr) return;
    throw InputError(R"(this program's replicas cannot be sharded; set train.strategy to "allreduce")");
  }
  allocated_.resize(common() + 1);
  std::iota(allocated_.begin(), allocated_.end(), 0);
  holding_.shards = allocated_;
}

std::optional<StepRecord> LocalState::catch_up(Version version) {
  if (!vote_ || voted().version != version) return std::nullopt;
  StepRecord record = *vote_;
  commit(record.step, record.result.skipped);
  return record;
}

void LocalState::enter(const Form& form) {
  vote_.reset();
  generation_ = form.generation;
  uniform_ = form.uniform;
  if (holding_.version != form.version) holding_ = {form.version};
  release_all_but(holding_.shards);

  owned_.clear();
  for (int shard = 0; shard <= common(); ++shard) {
    const bool is_placed = shard < std::ssize(form.placement);
    if (is_placed && !form.placement[shard].has(form.rank)) continue;
    owned_.push_back(shard);
    const bool adds_up = is_placed ? form.placement[shard].first == form.rank : form.rank == 0;
    if (ownership() != nullptr) ownership()->hold(shard, adds_up ? options_.buffers : 1);
  }
  allocated_.clear();
  std::ranges::set_union(holding_.shards, owned_, std::back_inserter(allocated_));
}

void LocalState::initialize(const std::function<void()>& progress) {
  std::vector<int> missing;
  std::ranges::set_difference(owned_, holding_.shards, std::back_inserter(missing));
  if (!missing.empty()) ownership() != nullptr ? ownership()->initialize(missing, progress) : make_replica();
  holding_.shards = owned_;
  release_all_but(owned_);
}

void LocalState::commit(Step step, bool skipped) {
  if (!skipped) {
    const bool has_owners = job_.train.sharding.has_owners();
    for (std::size_t i = 0; has_owners && i + 1 < owned_.size(); ++i) replica_->update(step, shards()[owned_[i]]);
    replica_->update(step, {has_owners ? replica_->trained_size() : 0, replica_->buckets().back().end});
  }
  if (Acting* const acting = replica_->acting()) acting->commit(step);
  vote_.reset();
  holding_.version = {generation_, step};
  if (holding_.shards == owned_) return;
  holding_.shards = owned_;
  release_all_but(owned_);
}

std::vector<ShardDigest> LocalState::digests(std::span<const int> shards) const {
  const Job::Sharding& sharding = job_.train.sharding;
  std::vector<ShardDigest> digests;
  for (const int shard : shards) {
    const bool has_twin = !sharding.has_owners() || sharding.copies > 1 || shard == common();
    if (uniform_ && has_twin && ownership() != nullptr) digests.push_back({shard, ownership()->digest(shard)});
  }
  return digests;
}

void LocalState::make_replica() {
  replica_.reset();  // Two may not fit.
  replica_ = workload_.make_replica(job_, options_);
}

void LocalState::release_all_but(std::span<const int> kept) {
  for (const int shard : allocated_) {
    if (!std::ranges::binary_search(kept, shard) && ownership() != nullptr) ownership()->release(shard);
  }
  allocated_.assign(kept.begin(), kept.end());
}

}  // namespace troupe::actors
