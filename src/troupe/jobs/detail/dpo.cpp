// An answer's reward is beta times the logarithm of how much likelier the model finds it than the reference does. The
// loss, -log sigmoid(chosen - rejected), is the cross-entropy of picking the chosen answer by those two rewards.

#include "troupe/jobs/detail/dpo.hpp"

#include <cmath>

#include "troupe/data/detail/chat/keys.hpp"
#include "troupe/graph/autodiff.hpp"
#include "troupe/graph/detail/trace.hpp"
#include "troupe/jobs/detail/packed_rows.hpp"
#include "troupe/nn/detail/reference.hpp"
#include "troupe/ops/creation.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/indexing.hpp"
#include "troupe/ops/reduction.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe::detail {
namespace {

/// The second of two classes, so that a tie counts as a miss.
constexpr int chosen_class = 1;

/// Values of the trained tokens, added up for each answer: [rows, pairs, 2], the rejected one first.
Tensor sums_by_answer(const Tensor& values, const PackedRows& rows) {
  const Tensor none = zeros({values.size(0), 2 * most_pairs_in_a_row}, {values.device(), DType::f32});
  return flip(reshape(scatter_add(none, 1, rows.sequences(), values), {values.size(0), most_pairs_in_a_row, 2}), {2});
}

/// Of each token. Dropout is off, since it would be noise in a small difference.
Tensor log_ratios(const models::Decoder& model, const PackedRows& rows) {
  const WithoutDropout quiet;
  const Tensor reference_losses = [&] {
    const AsReference reference;
    return detach(cross_entropy(rows.logits(model), rows.targets()));
  }();
  return reference_losses - cross_entropy(rows.logits(model), rows.targets());
}

std::vector<Tensor> margins(const Output& output) {
  const std::vector<Tensor> rewards = unbind(output.logits, 2);
  return {sum(rewards[chosen_class] - rewards[1 - chosen_class]), output.count};
}

}  // namespace

Task dpo_task(const Config& config, const models::Decoder& model, const data::Splits& data, std::int64_t most_targets) {
  const double beta = config.get("dpo.beta", 0.1);
  config.require(std::isfinite(beta) && beta > 0, "dpo.beta", "a positive number");
  config.require(config.find<double>("lora.dropout").value_or(0) == 0 || config.holds<std::string>("lora.from"),
                 "lora.dropout", "0, since DPO uses no dropout");
  const auto forward = [=](const models::Decoder& net, const Batch& batch) {
    const PackedRows rows(batch, most_targets);
    const Tensor rewards = beta * sums_by_answer(log_ratios(net, rows), rows);
    const Tensor is_pair = sum(sums_by_answer(cast(rows.targets() >= 0, DType::f32), rows), {2}) > 0;
    return classification(rewards, where(is_pair, chosen_class, -1));
  };
  return {model, data, forward, {{.name = "margin", .higher_is_better = true, .sums = margins}}};
}

}  // namespace troupe::detail
