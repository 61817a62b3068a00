#include "troupe/models/language_model.hpp"

#include <fmt/format.h>

#include <utility>

#include "troupe/graph/autodiff.hpp"
#include "troupe/graph/detail/eager.hpp"
#include "troupe/graph/detail/trace.hpp"
#include "troupe/ops/attention.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe::models {

using detail::expect;

void KeyValueCache::extend(std::size_t layer, Tensor& keys, Tensor& values) {
  std::vector<Tensor>& kept = layers_.at(layer);
  if (!kept.empty()) {
    keys = concat({kept[0], keys}, 2);
    values = concat({kept[1], values}, 2);
  }
  kept = {keys, values};
}

Tensor KeyValueCache::settle(const Tensor& logits) {
  std::vector all{logits};
  for (const auto& kept : layers_) all.insert(all.end(), kept.begin(), kept.end());
  detail::evaluate(all);
  for (auto& kept : layers_) {
    for (Tensor& tensor : kept) tensor = detach(tensor);
  }
  return detach(logits);
}

LanguageModel::LanguageModel(const TransformerOptions& options) : options_(options) {
  expect(options.layers >= 1 && options.heads >= 1 && options.width % options.heads == 0, "a transformer",
         "at least one layer, and a width that is a multiple of its heads");
}

Tensor LanguageModel::operator()(const Tensor& tokens, KeyValueCache* cache) const {
  Pass pass{.first = cache != nullptr ? cache->positions() : 0, .cache = cache};
  expect(tokens.rank() == 2 && pass.first + tokens.size(1) <= options_.context, "a transformer",
         fmt::format("tokens[batch, at most {} positions]", options_.context - pass.first), {tokens});
  expect(cache == nullptr || std::ssize(cache->layers_) == options_.layers, "a transformer",
         fmt::format("a cache for its {} layers", options_.layers));
  Tensor x = embed(tokens, pass);
  for (; std::cmp_less(pass.layer, options_.layers); ++pass.layer) {
    x = detail::recomputes_blocks(options_.checkpoint_blocks) ? checkpoint([&] { return block(x, pass); })
                                                              : block(x, pass);
  }
  return predict(x);
}

Tensor LanguageModel::to_heads(const Tensor& x) const {
  return transpose(reshape(x, {x.size(0), x.size(1), -1, options_.width / options_.heads}), 1, 2);
}

Tensor LanguageModel::attend(const Tensor& q, Tensor k, Tensor v, const Pass& pass) const {
  if (pass.cache != nullptr) pass.cache->extend(pass.layer, k, v);
  return flatten(transpose(attention(q, k, v, {.causal = true, .dropout = training() ? options_.dropout : 0}), 1, 2),
                 2);
}

}  // namespace troupe::models
