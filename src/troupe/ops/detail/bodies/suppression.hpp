#pragma once

// Non-maximum suppression takes the boxes from the best down, a round of them at a time. All boxes of a round are
// compared in parallel, and then one thread for each image only has bits to look at. Memory grows with the boxes, and
// not with their pairs.
//
// Both bodies read kept[images, 1 + most], which has a count and then indices, and the order[images, boxes] of scores.

#include "troupe/ops/detail/indexed.hpp"

namespace troupe::detail {

struct SuppressionRound {
  static constexpr int words = 4;

  Index boxes = 0;  ///< Of an image.
  Index most = 0;
  Index first = 0;  ///< Of this round, in the order.
  Index size = 0;   ///< At most 32 for each word.
};

struct Rivals {
  std::int32_t beaten;                            ///< By its score, or by a box that an earlier round has kept.
  std::uint32_t better[SuppressionRound::words];  ///< The boxes of its round that suppress it if they are kept.
};

/// For each image and box of the round: kept, order, f32 boxes, f32 scores and perhaps i32 classes give its rivals.
struct FindRivals {
  struct Corners {
    float left, top, right, bottom;
  };

  SuppressionRound round;
  float overlap;
  float min_score;

  static constexpr float shared_length(float begin, float end, float other_begin, float other_end) {
    const float length = (end < other_end ? end : other_end) - (begin > other_begin ? begin : other_begin);
    return length > 0 ? length : 0;
  }

  constexpr bool overlaps(const Corners& a, const Corners& b) const {
    const float both =
        shared_length(a.left, a.right, b.left, b.right) * shared_length(a.top, a.bottom, b.top, b.bottom);
    const float areas = ((a.right - a.left) * (a.bottom - a.top)) + ((b.right - b.left) * (b.bottom - b.top));
    return both / (areas - both) > overlap;
  }

  TROUPE_PORTABLE void operator()(const Pointers& at, Index image, Index /*j*/, Index place) const {
    const std::int32_t* const kept = at.input<std::int32_t>(0) + (image * (1 + round.most));
    const std::int32_t* const order = at.input<std::int32_t>(1) + (image * round.boxes) + round.first;
    const Index base = image * round.boxes;
    const Index own = base + order[place];
    const auto* const boxes = at.input<Corners>(2);
    const auto* const classes = at.input<std::int32_t>(4);
    const auto suppressed_by = [&](Index other) {
      return overlaps(boxes[own], boxes[other]) && (classes == nullptr || classes[own] == classes[other]);
    };
    bool beaten = kept[0] == round.most || !(at.input<float>(3)[own] > min_score);
    for (int i = 1; i <= kept[0] && !beaten; ++i) beaten = suppressed_by(base + kept[i]);
    Rivals rivals{beaten ? 1 : 0, {}};
    for (int i = 0; i < place && !beaten; ++i) {
      if (suppressed_by(base + order[i])) rivals.better[i / 32] |= 1U << (i % 32);
    }
    at.output<Rivals>()[(image * round.size) + place] = rivals;
  }
};

/// For each image: updates kept, from order and the rivals of a round.
struct KeepBoxes {
  SuppressionRound round;

  TROUPE_PORTABLE void operator()(const Pointers& at, Index /*i*/, Index /*j*/, Index image) const {
    std::int32_t* const kept = at.output<std::int32_t>() + (image * (1 + round.most));
    std::uint32_t taken[SuppressionRound::words]{};
    std::int32_t count = kept[0];
    for (int place = 0; place < round.size && count < round.most; ++place) {
      const Rivals rivals = at.input<Rivals>(2)[(image * round.size) + place];
      std::uint32_t beaten = rivals.beaten;
      for (int word = 0; word < SuppressionRound::words; ++word) beaten |= rivals.better[word] & taken[word];
      if (beaten != 0) continue;
      taken[place / 32] |= 1U << (place % 32);
      kept[++count] = at.input<std::int32_t>(1)[(image * round.boxes) + round.first + place];
    }
    kept[0] = count;
  }
};

}  // namespace troupe::detail
