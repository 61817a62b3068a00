#include "adapters/libtorch/gradients.hpp"

#include <torch/csrc/autograd/function_hook.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "troupe/core/error.hpp"

namespace troupe::libtorch::detail {
namespace {

constexpr std::int64_t round_up(std::int64_t value, std::int64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

}  // namespace

class Gradients::Hook final : public torch::autograd::PostAccumulateGradHook {
 public:
  Hook(Gradients& gradients, std::size_t entry) : gradients_(gradients), entry_(entry) {}

  void operator()(const torch::Tensor& /*parameter*/) override { gradients_.arrive(entry_); }

 private:
  Gradients& gradients_;
  std::size_t entry_;
};

Gradients::Gradients(const std::vector<torch::Tensor>& parameters, std::int64_t changes, int buffers) {
  for (std::size_t i = parameters.size(); i > 0; --i) entries_.push_back({parameters[i - 1]});
  lay_out();
  uses_ = trained_size_ + changes;
  totals_ = uses_ + std::ssize(entries_);
  buckets_.back().end = round_up(totals_ + 3, Replica::block);

  for (int k = 0; k < buffers; ++k) flat_.push_back(torch::zeros({buckets_.back().end}, parameters.front().options()));
  for (std::size_t i = 0; i < entries_.size(); ++i) {
    Entry& entry = entries_[i];
    const torch::Tensor like = torch::empty_like(entry.parameter);  // Dense, and channels last if the parameter is.
    for (const torch::Tensor& flat : flat_) {
      entry.gradients.push_back(flat.as_strided(like.sizes(), like.strides(), entry.offset));
    }
    torch::autograd::impl::set_post_acc_grad_hooks(entry.parameter, std::make_unique<Hook>(*this, i));
  }
}

Gradients::~Gradients() {
  for (const Entry& entry : entries_) torch::autograd::impl::set_post_acc_grad_hooks(entry.parameter, nullptr);
}

/// A small first bucket sets the links to work early; large later ones spend less on latency.
void Gradients::lay_out() {
  constexpr std::int64_t largest_bucket = std::int64_t{8} << 20;
  std::int64_t wanted = std::int64_t{1} << 18;
  std::int64_t begin = 0;
  std::int64_t end = 0;
  for (Entry& entry : entries_) {
    if (end - begin >= wanted) {
      end = round_up(end, Replica::block);
      buckets_.push_back({std::exchange(begin, end), end});
      wanted = std::min(4 * wanted, largest_bucket);
    }
    entry.offset = end;
    entry.bucket = static_cast<int>(buckets_.size());
    end = round_up(end + entry.parameter.numel(), 128);
  }
  trained_size_ = round_up(end, Replica::block);
  buckets_.push_back({begin, trained_size_});
}

void Gradients::add(int buffer, const torch::Tensor& loss, const torch::Tensor& count, std::int64_t samples,
                    const std::function<void(int)>& finished) {
  pass_ = {finished, std::vector<float>(entries_.size()), std::vector<int>(buckets_.size())};
  for (const Entry& entry : entries_) {
    entry.parameter.mutable_grad() = entry.gradients[buffer];
    ++pass_->awaited[entry.bucket];
  }
  if (loss.requires_grad()) loss.backward();
  std::ranges::fill(pass_->awaited, 0);
  release_buckets();

  const torch::Tensor& sums = flat(buffer);
  const torch::Tensor used = torch::tensor(pass_->used);
  pass_.reset();
  sums.slice(0, uses_, totals_)
      .add_((sums.is_cuda() ? used.pin_memory() : used).to(sums.device(), /*non_blocking=*/true));
  sums[totals_].add_(loss.detach().reshape({}));
  sums[totals_ + 1].add_(count.detach().reshape({}));
  sums[totals_ + 2].add_(samples);
}

void Gradients::arrive(std::size_t entry) {
  // Refused on one worker too, where it would do no harm, so that a job does not depend on its cluster.
  if (!pass_ || std::exchange(pass_->used[entry], 1.0F) != 0) {
    throw InputError("the model calls backward() itself; return one loss, and use torch::autograd::grad within it");
  }
  --pass_->awaited[entries_[entry].bucket];
  release_buckets();
}

void Gradients::release_buckets() {
  if (!pass_->finished) return;
  int& next = pass_->next_bucket;
  while (next + 1 < std::ssize(buckets_) && pass_->awaited[next] == 0) pass_->finished(next++);
}

Gradients::Summary Gradients::summary() const {
  const torch::Tensor& sums = flat(0);
  // By blocks, since a CPU adds the squares of a whole array in f32, one after another.
  const torch::Tensor norms =
      torch::linalg_vector_norm(sums.slice(0, 0, trained_size_).view({-1, Replica::block}), 2, 1);
  const torch::Tensor fetched = torch::cat({torch::linalg_vector_norm(norms.to(torch::kDouble)).view({1}),
                                            sums.slice(0, trained_size_).sum(torch::kDouble).view({1}),
                                            sums.slice(0, uses_, totals_ + 3).to(torch::kDouble)})
                                    .cpu();
  const std::span values(fetched.data_ptr<double>(), static_cast<std::size_t>(fetched.numel()));
  const std::span uses = values.subspan(2, entries_.size());
  const std::span totals = values.last(3);
  return {.norm = values[0],
          .loss = totals[0],
          .count = totals[1],
          .samples = totals[2],
          .finite = std::isfinite(values[0] + values[1]),
          .used = {uses.begin(), uses.end()}};
}

void Gradients::offer(const Summary& summary, double scale) {
  flat(0).slice(0, 0, trained_size_).mul_(scale);
  for (std::size_t i = 0; i < entries_.size(); ++i) {
    entries_[i].parameter.mutable_grad() = summary.used[i] ? entries_[i].gradients.front() : torch::Tensor();
  }
}

}  // namespace troupe::libtorch::detail
