// The file is words of 64 bits: its format; for each sketch its limit, things, singles, size and digests; a checksum.

#include "troupe/data/detail/learnt.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "troupe/core/detail/file.hpp"
#include "troupe/core/detail/hash.hpp"
#include "troupe/data/detail/chat/rows.hpp"
#include "troupe/data/detail/digest.hpp"
#include "troupe/data/detail/split.hpp"
#include "troupe/data/detail/text/passages.hpp"
#include "troupe/data/detail/text/unpacked_text.hpp"

namespace troupe::detail {
namespace {

constexpr std::uint64_t learnt_format = 1;

void add_samples(const data::Dataset& samples, SketchMaker& maker) {
  const auto add = [&](std::uint64_t content) { maker.add(scramble(content)); };
  if (const auto* const text = dynamic_cast<const UnpackedText*>(&samples)) {
    std::ranges::for_each(text->tokens().document_digests(), add);
  } else if (const auto* const rows = dynamic_cast<const ChatRows*>(&samples)) {
    for (std::int64_t item = 0; item < rows->items(); ++item) add(rows->content(item));
  } else {
    for (const data::Identity& sample : identities_of(samples)) add(sample.content);
  }
}

void add_passages(const data::Dataset& samples, SketchMaker& maker) {
  constexpr std::int64_t about_a_line = 32;  // Tokens.
  const auto* const text = dynamic_cast<const UnpackedText*>(&samples);
  if (text == nullptr) return;
  for_each_passage(text->tokens(), about_a_line, [&](std::span<const std::uint64_t> digests) {
    for (const std::uint64_t digest : digests) maker.add(digest);
  });
}

/// A way to compare data.
struct Measure {
  void (*add)(const data::Dataset&, SketchMaker&);
  std::size_t size;    ///< Of a sketch.
  double stray_share;  ///< That any two data sets may have in common.

  Sketch sketch(std::initializer_list<const data::Dataset*> parts) const {
    SketchMaker maker(size);
    for (const data::Dataset* const part : parts) add(*part, maker);
    return maker.finish();
  }

  std::optional<double> overlap(const Sketch& trained, const data::Splits& data) const {
    const Sketch held = sketch({data.valid.get()});
    const std::span comparable(held.digests.begin(), std::ranges::upper_bound(held.digests, trained.limit));
    const auto tried = static_cast<double>(comparable.size());
    const auto known = static_cast<double>(std::ranges::count_if(
        comparable, [&](std::uint64_t digest) { return std::ranges::binary_search(trained.digests, digest); }));
    const bool may_be_a_stray = known == 1 && comparable.size() < held.digests.size();
    if (may_be_a_stray || known <= stray_share * tried) return {};

    // Data that repeats by nature does so in both jobs. Copies in only one of them were put there.
    const Sketch own = sketch({data.train.get(), data.valid.get()});
    const double chance = std::min(trained.chance_of_copy(),
                                   own.chance_of_copy() * std::max(1.0, trained.all_things() / own.all_things()));
    const double allowed = stray_share + chance + std::min(chance, (1 - chance) / 2);
    const double noise = 3 * std::sqrt(tried * chance * (1 - chance));
    return known > (allowed * tried) + noise ? std::optional(known / tried) : std::nullopt;
  }
};

constexpr Measure by_samples{add_samples, 1 << 18, 0.01};
constexpr Measure by_passages{add_passages, 1 << 15, 0.1};

}  // namespace

Learnt Learnt::of(const data::Dataset& train) { return {by_samples.sketch({&train}), by_passages.sketch({&train})}; }

std::optional<double> Learnt::overlap_with_valid(const data::Splits& data) const {
  const std::optional<double> share = by_passages.overlap(passages, data);
  return share ? share : by_samples.overlap(samples, data);
}

std::string encode_learnt(std::span<const Learnt> runs) {
  std::vector<std::uint64_t> words{learnt_format};
  for (const Learnt& run : runs) {
    for (const Sketch* const sketch : {&run.samples, &run.passages}) {
      words.insert(words.end(), {sketch->limit, sketch->things, sketch->singles, sketch->digests.size()});
      words.insert(words.end(), sketch->digests.begin(), sketch->digests.end());
    }
  }
  words.push_back(content_digest(std::as_bytes(std::span(words))));
  return {reinterpret_cast<const char*>(words.data()), std::span(words).size_bytes()};
}

std::vector<Learnt> read_learnt(const std::filesystem::path& file) {
  if (std::error_code absent; !exists(file, absent)) return {};
  const MappedFile mapped(file, MappedFile::Access::whole);
  const std::span words(reinterpret_cast<const std::uint64_t*>(mapped.bytes().data()),
                        mapped.bytes().size() / sizeof(std::uint64_t));
  std::span rest = words;
  const auto expect = [&](bool holds) {
    if (!holds) throw InputError(fmt::format("{} is damaged, or of a later Troupe; remove it", file.string()));
  };
  const auto take = [&](std::uint64_t count) {
    expect(count < rest.size());  // The checksum stays.
    return std::exchange(rest, rest.subspan(count)).first(count);
  };
  const auto take_sketch = [&] {
    const auto head = take(4);
    const auto digests = take(head[3]);
    return Sketch{{digests.begin(), digests.end()}, head[0], head[1], head[2]};
  };

  expect(take(1)[0] == learnt_format && words.back() == content_digest(std::as_bytes(words.first(words.size() - 1))));
  std::vector<Learnt> runs;
  while (rest.size() > 1) runs.push_back({take_sketch(), take_sketch()});
  return runs;
}

}  // namespace troupe::detail
