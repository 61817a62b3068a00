#include "troupe/ops/detail/bodies/suppression.hpp"

#include "troupe/ops/creation.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/shaping.hpp"
#include "troupe/ops/vision.hpp"

namespace troupe {

KeptBoxes nms(const Tensor& boxes, const Tensor& scores, double overlap, const SuppressionOptions& options) {
  using namespace detail;
  Shape shape = scores.shape();
  shape.push_back(4);
  expect(scores.rank() >= 1 && boxes.shape() == shape, "nms", "boxes[..., n, 4] and scores[..., n]", {boxes, scores});
  expect(overlap >= 0 && overlap <= 1, "nms", "an overlap from 0 to 1");
  SuppressionRound round{.boxes = scores.size(-1), .most = options.most.value_or(scores.size(-1))};
  expect(round.most >= 0 && round.most <= INT32_MAX, "nms", "a `most` from 0 to 2147483647");
  shape.resize(scores.rank() - 1);
  const Index images = element_count(shape);
  shape.push_back(1 + round.most);

  const Tensor order = argsort(scores, -1, /*descending=*/true);
  std::vector inputs{where(arange(1 + round.most, {boxes.device(), DType::i32}) == 0, 0,
                           full(shape, -1, {boxes.device(), DType::i32})),
                     order, cast(boxes, DType::f32), cast(scores, DType::f32)};
  if (const Tensor& classes = options.classes; classes.defined()) {
    expect(!is_floating(classes.dtype()) && classes.shape() == scores.shape(), "nms",
           "scores, and integer classes of their shape", {scores, classes});
    inputs.push_back(cast(classes, DType::i32));
  }
  Tensor& kept = inputs.front();
  for (; round.first < round.boxes; round.first += round.size) {
    round.size = std::min<Index>(Index{32} * SuppressionRound::words, round.boxes - round.first);
    const FindRivals find{round, static_cast<float>(overlap), static_cast<float>(options.min_score)};
    const Tensor rivals = for_each("find_rivals", find, {images, 1, round.size, round.first + round.size}, inputs,
                                   {DType::i32, {images, round.size, sizeof(Rivals) / sizeof(std::int32_t)}});
    Indexed keep("keep_boxes", KeepBoxes{round}, {1, 1, images, round.size});
    keep.updates = true;
    kept = for_each(keep, {kept, order, rivals}, {kept.type()}).front();
  }
  const std::vector<Tensor> parts = split(kept, {1, round.most}, -1);
  return {parts[1], squeeze(parts[0], -1)};
}

}  // namespace troupe
