#include "troupe/jobs/detail/packed_rows.hpp"

#include "troupe/data/detail/chat/keys.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/indexing.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe::detail {

PackedRows::PackedRows(const Batch& batch, std::int64_t most_targets) : fields_(unbind(batch.inputs, 1)) {
  const std::int64_t kept = (most_targets + 7) / 8 * 8;
  if (kept > 0 && kept < batch.targets.size(1))
    places_ = slice(argsort(cast(batch.targets < 0, DType::f32), 1), 1, 0, kept);
  targets_ = at_targets(batch.targets);
}

Tensor PackedRows::logits(const models::Decoder& model) const {
  return model.logits(
      model.states(fields_[PackedRow::tokens], {.positions = fields_[PackedRow::positions], .places = places_}));
}

Tensor PackedRows::sequences() const { return at_targets(fields_[PackedRow::sequences]); }

Tensor PackedRows::at_targets(const Tensor& x) const { return places_.defined() ? gather(x, 1, places_) : x; }

}  // namespace troupe::detail
