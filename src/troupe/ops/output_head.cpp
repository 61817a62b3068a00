// The logits of a large vocabulary are the largest tensor of a language model's step. Since their gradient is known as
// soon as they are, both passes of the head can run on one chunk of rows after another, and the whole never exists.

#include "troupe/ops/detail/output_head.hpp"

#include "troupe/graph/detail/plan.hpp"
#include "troupe/graph/detail/trace.hpp"
#include "troupe/ops/creation.hpp"
#include "troupe/ops/detail/elementwise.hpp"
#include "troupe/ops/detail/loss.hpp"
#include "troupe/ops/detail/matmul.hpp"
#include "troupe/ops/detail/quantized_weight.hpp"
#include "troupe/ops/detail/shaping.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/loss.hpp"
#include "troupe/ops/matmul.hpp"
#include "troupe/ops/reduction.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe::detail {
namespace {

/// Passes on a scalar. Its other inputs are tensors that the scalar depends on, each followed by its gradient.
struct KnownGradients final : ViewOp {
  std::string name() const override { return "known_gradients"; }
  std::optional<View> view(const View& input, int /*output*/) const override { return input; }

  std::vector<Tensor> gradient(const Backward& backward) const override {
    const Tensor& g = backward.gradients[0];
    std::vector<Tensor> gradients(backward.inputs.size());
    for (std::size_t i = 1; i < gradients.size(); i += 2)
      gradients[i] = is_all_ones(g) ? backward.inputs[i + 1] : backward.inputs[i + 1] * g;
    return gradients;
  }
};

/// logits = linear(rows, weight), where `master` is the weight before any cast.
struct Head {
  Tensor rows;
  Tensor weight;
  Tensor master;
  bool in_integers;
};

std::optional<Head> head_behind(const Tensor& logits) {
  Tensor product = logits;
  while (made_by<Reshape>(product) != nullptr) product = node_of(product).inputs[0];
  const bool in_integers = made_by<InIntegers>(product) != nullptr;
  if (in_integers) product = node_of(product).inputs[1];
  const auto* const op = made_by<Matmul>(product);
  if (op == nullptr || op->bias || product.rank() != 2 || product.size(1) != logits.size(-1)) return std::nullopt;
  const auto& factors = node_of(product).inputs;
  if (made_by<Permute>(factors[1]) == nullptr) return std::nullopt;
  const Tensor weight = node_of(factors[1]).inputs[0];
  const auto* const conversion = made_by<Elementwise>(weight);
  const bool widens = conversion != nullptr && conversion->function == Function::cast &&
                      node_of(weight).inputs[0].dtype() == DType::f32;
  return Head{factors[0], weight, widens ? node_of(weight).inputs[0] : weight, in_integers};
}

/// The size of the fewest chunks of at most `most` rows, as even as whole tiles of a product's rows allow.
std::int64_t even_chunk(std::int64_t rows, std::int64_t most) {
  const auto divide_up = [](std::int64_t a, std::int64_t b) { return (a + b - 1) / b; };
  const std::int64_t tile = most >= 256 ? 256 : 1;
  const std::int64_t tiles = divide_up(rows, tile);
  return tile * divide_up(tiles, divide_up(tiles, most / tile));
}

Tensor in_chunks(const LargeHead& head, const Tensor& targets) {
  std::vector<Tensor> losses;
  std::vector<Tensor> d_rows;
  Tensor d_weight;
  for (std::int64_t begin = 0; begin < targets.size(); begin += head.chunk) {
    const std::int64_t end = std::min(begin + head.chunk, targets.size());
    const Tensor rows = slice(head.rows, 0, begin, end);
    const bool scaled = rows.dtype() == DType::bf16;
    const auto results = classify(linear(rows, head.weight), slice(targets, 0, begin, end), head.classes, scaled);
    const Tensor& d_logits = results[1];
    // The scales of the gradient's rows go to the narrow side of both products.
    const auto with_scales = [&](const Tensor& x) {
      return scaled ? cast(x * unsqueeze(results[2], 1), x.dtype()) : x;
    };
    losses.push_back(results[0]);
    d_rows.push_back(with_scales(matmul(d_logits, cast(head.weight, rows.dtype()))));
    const Tensor term = cast(matmul(transpose(d_logits, 0, 1), with_scales(rows)), DType::f32);
    d_weight = d_weight.defined() ? d_weight + term : term;
  }
  return apply(KnownGradients(),
               {sum(concat(losses, 0)), head.rows, concat(d_rows, 0), head.master, slice(d_weight, 0, 0, head.classes)},
               {DType::f32, {}});
}

}  // namespace

std::optional<LargeHead> large_head_behind(const Tensor& logits) {
  const std::int64_t most = plan_options().most_logits;
  const bool worthwhile = Trace::current() != nullptr && plan_options().passes && logits.size() > most / 8;
  const std::optional<Head> head = worthwhile ? head_behind(logits) : std::nullopt;
  if (!head) return std::nullopt;

  // Products of floats are several times faster when the vocabulary is a round number. One of integers holds two sums
  // beside each logit.
  const std::int64_t classes = head->weight.size(0);
  const Tensor padding = zeros({head->in_integers ? 0 : -classes & 63, head->weight.size(1)},
                               {head->weight.device(), head->weight.dtype()});
  const std::int64_t rows = std::max<std::int64_t>(1, most / classes / (head->in_integers ? 3 : 1));
  return LargeHead{.rows = head->rows,
                   .weight = padding.size() == 0 ? head->weight : concat({head->weight, padding}, 0),
                   .master = head->master,
                   .classes = classes,
                   .chunk = even_chunk(head->rows.size(0), rows)};
}

Tensor summed_cross_entropy(const Tensor& logits, const Tensor& targets) {
  const Tensor plain = sum(cross_entropy(logits, targets));
  const std::optional<LargeHead> head = large_head_behind(logits);
  return head ? in_chunks(*head, cast(flatten(targets), DType::i32)) : plain;
}

}  // namespace troupe::detail
