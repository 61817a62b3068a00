// The file is words of 64 bits: its format; each sketch's limit, chance, size and digests; a checksum of all those.

#include "troupe/data/detail/learnt.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "troupe/core/detail/file.hpp"
#include "troupe/core/detail/hash.hpp"
#include "troupe/data/detail/chat/rows.hpp"
#include "troupe/data/detail/digest.hpp"
#include "troupe/data/detail/split.hpp"
#include "troupe/data/detail/text/passages.hpp"
#include "troupe/data/detail/text/unpacked_text.hpp"

namespace troupe::detail {
namespace {

using Words = std::vector<std::uint64_t>;

constexpr std::uint64_t file_format = 1;
constexpr std::size_t most_samples = 1 << 18;
constexpr std::size_t most_passages = 1 << 15;
constexpr std::int64_t about_a_line = 32;  // Tokens.

class SketchMaker {
 public:
  explicit SketchMaker(std::size_t size) : size_(size) {}

  void add(std::uint64_t digest) {
    if (digest > limit_) return;
    found_.push_back(digest);
    if (found_.size() == 4 * size_) prune();
  }

  /// Its `chance` is the share of the things that came more than once.
  Sketch finish() && {
    prune();
    const std::size_t with_repeats = found_.size();
    found_.erase(std::ranges::unique(found_).begin(), found_.end());
    const double repeated =
        found_.empty() ? 0 : (static_cast<double>(with_repeats) / static_cast<double>(found_.size())) - 1;
    return {std::move(found_), limit_, repeated};
  }

 private:
  /// Keeps the least `size_` different digests, each at most twice.
  void prune() {
    std::ranges::sort(found_);
    std::size_t kept = 0;
    std::size_t different = 0;
    for (const std::uint64_t digest : found_) {
      if (kept >= 2 && found_[kept - 2] == digest) continue;
      if ((kept == 0 || found_[kept - 1] != digest) && ++different > size_) {
        limit_ = digest - 1;
        break;
      }
      found_[kept++] = digest;
    }
    found_.resize(kept);
  }

  std::size_t size_;
  std::uint64_t limit_ = Sketch().limit;
  Words found_;
};

Sketch sketch_samples(const data::Dataset& samples) {
  SketchMaker maker(most_samples);
  const auto add = [&](std::uint64_t content) { maker.add(scramble(content)); };
  if (const auto* const text = dynamic_cast<const UnpackedText*>(&samples)) {
    std::ranges::for_each(text->tokens().document_digests(), add);
  } else if (const auto* const rows = dynamic_cast<const ChatRows*>(&samples)) {
    for (std::int64_t item = 0; item < rows->items(); ++item) add(rows->content(item));
  } else {
    for (const data::Identity& sample : identities_of(samples)) add(sample.content);
  }
  return std::move(maker).finish();
}

Sketch sketch_passages(const data::Dataset& samples) {
  SketchMaker maker(most_passages);
  if (const auto* const text = dynamic_cast<const UnpackedText*>(&samples)) {
    for_each_passage(text->tokens(), about_a_line, [&](std::span<const std::uint64_t> digests) {
      for (const std::uint64_t digest : digests) maker.add(digest);
    });
  }
  return std::move(maker).finish();
}

/// The share of the things in `held` that `trained` has too.
double share_known(const Sketch& held, const Sketch& trained) {
  const std::span comparable(held.digests.begin(), std::ranges::upper_bound(held.digests, trained.limit));
  const auto known = std::ranges::count_if(
      comparable, [&](std::uint64_t digest) { return std::ranges::binary_search(trained.digests, digest); });
  const bool may_be_a_stray = known == 1 && comparable.size() < held.digests.size();
  return known == 0 || may_be_a_stray ? 0 : static_cast<double>(known) / static_cast<double>(comparable.size());
}

std::uint64_t checksum_of(std::span<const std::uint64_t> words) { return content_digest(std::as_bytes(words)); }

}  // namespace

Learnt::Learnt(const data::Splits& data)
    : samples_(sketch_samples(*data.train)), passages_(sketch_passages(*data.train)) {
  // Copies stay on one side, unless the columns allow so few different rows that new data repeats them too.
  samples_.chance = data.valid ? share_known(sketch_samples(*data.valid), samples_) : 0;
}

std::optional<Learnt> Learnt::read(const std::filesystem::path& file) {
  if (std::error_code absent; !exists(file, absent)) return {};
  const std::string bytes = read_file(file, 16 << 20);
  Words words(bytes.size() / sizeof(std::uint64_t));
  std::ranges::copy_n(bytes.begin(), std::ssize(words) * 8, reinterpret_cast<char*>(words.data()));
  std::span<const std::uint64_t> rest = words;
  const auto expect = [&](bool holds) {
    if (!holds) throw InputError(fmt::format("{} is damaged, or of a later Troupe; remove it", file.string()));
  };
  const auto take = [&](std::uint64_t count) {
    expect(count <= rest.size());
    return std::exchange(rest, rest.subspan(count)).first(count);
  };

  expect(take(1)[0] == file_format);
  Learnt learnt;
  for (Sketch* const sketch : {&learnt.samples_, &learnt.passages_}) {
    const auto head = take(3);
    const auto digests = take(head[2]);
    *sketch = {{digests.begin(), digests.end()}, head[0], std::bit_cast<double>(head[1])};
  }
  expect(rest.size() == 1 && rest[0] == checksum_of(std::span(words).first(words.size() - 1)));
  return learnt;
}

std::string Learnt::encode() const {
  Words words{file_format};
  for (const Sketch* const sketch : {&samples_, &passages_}) {
    words.insert(words.end(), {sketch->limit, std::bit_cast<std::uint64_t>(sketch->chance), sketch->digests.size()});
    words.insert(words.end(), sketch->digests.begin(), sketch->digests.end());
  }
  words.push_back(checksum_of(words));
  return {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(std::uint64_t)};
}

bool Learnt::overlaps_valid(const data::Splits& data) const {
  constexpr double stray_passages = 0.1;
  if (share_known(sketch_passages(*data.valid), passages_) > stray_passages + (2 * passages_.chance)) return true;

  constexpr double stray_samples = 0.01;
  const Sketch held = sketch_samples(*data.valid);
  const double excess = share_known(held, samples_) - stray_samples;
  return excess > 2 * samples_.chance && excess > 2 * share_known(held, sketch_samples(*data.train));
}

}  // namespace troupe::detail
