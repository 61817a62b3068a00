#include "troupe/metrics/detail/verdicts.hpp"

#include <fmt/format.h>

#include <cmath>

#include "troupe/graph/detail/node.hpp"
#include "troupe/graph/detail/trace.hpp"
#include "troupe/ops/creation.hpp"
#include "troupe/ops/detail/loss.hpp"
#include "troupe/ops/detail/output_head.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/indexing.hpp"
#include "troupe/ops/loss.hpp"
#include "troupe/ops/matmul.hpp"
#include "troupe/ops/reduction.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe::detail {
namespace {

/// A target whose logit is NaN, or that is no class, comes behind all classes.
Tensor ranks_of(const Tensor& logits, const Tensor& targets) {
  const Tensor target = unsqueeze(targets, -1);
  const Tensor own = gather(logits, -1, target);
  const Tensor earlier = arange(logits.size(-1), {logits.device(), DType::i32}) < target;
  return sum(where(earlier, !(logits < own), !(logits <= own)), {-1});
}

/// A plan runs nodes in the order of their making, so all that reads a chunk is made before the next chunk is.
Verdicts chunk_by_chunk(const LargeHead& head, const Tensor& targets) {
  // The columns that pad the vocabulary lose to every class, so the chunk is read where it lies.
  std::vector<float> bias(head.classes);
  bias.resize(head.weight.size(0), -INFINITY);
  const Tensor padding =
      std::ssize(bias) > head.classes ? Tensor(bias, {std::ssize(bias)}, targets.device()) : Tensor();
  const Tensor all_targets = cast(flatten(targets), DType::i32);

  std::vector<Tensor> losses;
  std::vector<Tensor> likeliest;
  std::vector<Tensor> ranks;
  for (std::int64_t begin = 0; begin < targets.size(); begin += head.chunk) {
    const std::int64_t end = std::min(begin + head.chunk, targets.size());
    const Tensor logits = linear(slice(head.rows, 0, begin, end), head.weight, padding);
    const Tensor wanted = slice(all_targets, 0, begin, end);
    losses.push_back(classify(logits, wanted, head.classes)[0]);
    likeliest.push_back(argmax(logits, 1));
    ranks.push_back(ranks_of(logits, wanted));
  }
  const auto joined = [&](const std::vector<Tensor>& parts) { return reshape(concat(parts, 0), targets.shape()); };
  return {joined(losses), joined(likeliest), joined(ranks)};
}

Verdicts make_verdicts(const Tensor& logits, const Tensor& targets) {
  const Tensor losses = cross_entropy(logits, targets);  // Which also checks the arguments.
  if (const auto head = large_head_behind(logits)) return chunk_by_chunk(*head, targets);
  return {losses, argmax(logits, -1), ranks_of(logits, targets)};
}

}  // namespace

Verdicts verdicts_on(const Tensor& logits, const Tensor& targets) {
  Trace* const trace = Trace::current();
  if (trace == nullptr) return make_verdicts(logits, targets);
  const auto shared = [&](std::string_view part) -> Tensor& {
    return trace->constants[fmt::format("{} of {}.{} for {}.{}", part, node_of(logits).serial, output_of(logits),
                                        node_of(targets).serial, output_of(targets))];
  };
  if (!shared("losses").defined()) {
    const Verdicts made = make_verdicts(logits, targets);
    shared("losses") = made.losses;
    shared("likeliest") = made.likeliest;
    shared("ranks") = made.ranks;
  }
  return {shared("losses"), shared("likeliest"), shared("ranks")};
}

}  // namespace troupe::detail
