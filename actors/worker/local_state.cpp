#include "actors/worker/local_state.hpp"

#include <algorithm>

#include "troupe/core/error.hpp"
#include "troupe/store/safetensors.hpp"

namespace troupe::actors {

LocalState::LocalState(const Workload& workload, const Job& job, const ReplicaOptions& options)
    : workload_(workload), job_(job), options_(options) {
  options_.sliced = job.train.strategy != Job::Strategy::allreduce;
  make_replica();
  if (options_.sliced && replica_->ownership() == nullptr) {
    throw InputError(R"(this program's replicas cannot share out the optimizer; set train.strategy to "allreduce")");
  }
}

Holding LocalState::holding() const {
  if (owns_all() && !slices_) return {};
  const auto empty = slices_ ? std::ranges::count(*slices_, 0, &Range::size) : 0;
  return {.whole = owns_all() || whole_ != nullptr,
          .slice = slice_.size() > 0,
          .slices = slices_ ? static_cast<int>(std::ssize(*slices_) - empty) : 1,
          .voted = vote_.has_value()};
}

void LocalState::start_afresh(const Form& form) {
  if (version_.step > Step()) make_replica();
  whole_.reset();
  enter(form, cut(form.size));
}

void LocalState::carry_on(const Form& form) {
  std::vector<Range> slices = cut(form.size);
  if (!owns_all() || (options_.sliced && slices[form.rank] != slice_)) return take(form, whole_state());
  enter(form, std::move(slices));
}

void LocalState::take(const Form& form, State state) {
  enter(form, cut(form.size));
  replica_->restore(*state);
  whole_ = owns_all() ? nullptr : std::move(state);
}

LocalState::State LocalState::whole_state() const {
  detail::ensure(whole_ || owns_all(), "only who holds the whole state is asked for it");
  return whole_ ? whole_ : std::make_shared<ReplicaState>(replica_->snapshot());
}

Bytes LocalState::shard() const { return slice_.size() > 0 ? safetensors::encode(ownership().shard()) : Bytes(); }

LocalState::State LocalState::assemble(const std::vector<Bytes>& shards) const {
  std::vector<NamedTensors> decoded;
  for (const Bytes& shard : shards) {
    if (!shard.empty()) decoded.push_back(safetensors::decode(shard, "a slice of the state"));
  }
  return std::make_shared<ReplicaState>(ownership().assemble(decoded));
}

void LocalState::update(Step step, bool skipped) {
  if (!skipped) {
    const std::int64_t common = owns_all() ? 0 : replica_->trained_size();
    if (!owns_all() && slice_.size() > 0) replica_->update(step, slice_);
    replica_->update(step, {common, std::ssize(replica_->buffer(0))});
  }
  version_.step = step;
  whole_.reset();
  vote_.reset();
}

void LocalState::make_replica() {
  replica_.reset();  // Two may not fit.
  replica_ = workload_.make_replica(job_, options_);
  slice_ = {};
}

/// Each rank's slice; none where there are no owners.
std::vector<Range> LocalState::cut(int ranks) const {
  if (!options_.sliced) return {};
  const int owners = job_.train.strategy == Job::Strategy::central ? 1 : ranks;
  const auto border = [&](int rank) {
    return replica_->cut_before(replica_->trained_size() * std::min(rank, owners) / owners);
  };
  std::vector<Range> slices(ranks);
  for (int rank = 0; rank < ranks; ++rank) slices[rank] = {border(rank), border(rank + 1)};
  return slices;
}

void LocalState::enter(const Form& form, std::vector<Range> slices) {
  version_ = {form.generation, form.step};
  if (!options_.sliced) return;
  if (std::exchange(slice_, slices[form.rank]) != slices[form.rank]) ownership().own(slice_);
  slices_ = form.size > 1 ? std::make_shared<std::vector<Range>>(std::move(slices)) : nullptr;
}

}  // namespace troupe::actors
