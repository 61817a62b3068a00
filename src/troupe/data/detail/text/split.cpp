#include "troupe/data/detail/text/split.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "troupe/core/detail/edition.hpp"
#include "troupe/core/detail/hash.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/split.hpp"
#include "troupe/data/detail/text/corpus.hpp"
#include "troupe/data/detail/text/passages.hpp"

namespace troupe::detail {
namespace {

using SharedTokens = std::shared_ptr<const TokenFile>;

enum class HeldOut : std::uint8_t { nothing, end, whole };

/// A document that recurs this often is boilerplate or a toy's, and cutting off its end would only spoil it.
constexpr std::int64_t many_copies = 16;

struct DocumentGroup {
  std::int64_t first = 0;  ///< Its place among the sorted documents.
  std::int64_t copies = 0;
  double tokens = 0;  ///< Of all the copies.
};

struct DocumentPlan {
  std::vector<HeldOut> held;  ///< By document.
  std::int64_t copies = 0;
};

/// Documents are taken in the order of their digests, which brings copies together, and has nothing to do with their
/// place in the files.
DocumentPlan plan_documents(const TokenFile& file, double fraction, bool keeps_copies_together) {
  std::vector<std::pair<std::uint64_t, std::int64_t>> sorted(file.documents());
  for (std::int64_t i = 0; i < file.documents(); ++i) {
    sorted[i] = {derive(file.document(i).digest, keeps_copies_together ? 0 : i), i};
  }
  std::ranges::sort(sorted);
  std::vector<DocumentGroup> groups;
  double all = 0;
  for (std::int64_t i = 0; i < file.documents(); ++i) {
    if (i == 0 || sorted[i].first != sorted[i - 1].first) groups.push_back({.first = i});
    const TokenFile::Document document = file.document(sorted[i].second);
    ++groups.back().copies;
    groups.back().tokens += static_cast<double>(document.end - document.begin);
    all += static_cast<double>(document.end - document.begin);
  }

  DocumentPlan plan{std::vector(sorted.size(), HeldOut::nothing), std::ssize(sorted) - std::ssize(groups)};
  const auto hold = [&](const DocumentGroup& group, HeldOut part) {
    for (std::int64_t i = 0; i < group.copies; ++i) plan.held[sorted[group.first + i].second] = part;
  };
  // Held out whole, a longer one would more than double what is held out, or halve what is trained on.
  const double longest = std::min(2 * fraction, (1 + fraction) / 2) * all;
  double left = all;
  std::erase_if(groups, [&](const DocumentGroup& group) {
    if (group.tokens <= longest) return false;
    if (group.copies < many_copies) hold(group, HeldOut::end);
    left -= group.tokens;
    return true;
  });
  double wanted = fraction * left;
  for (const DocumentGroup& group : groups) {
    if (group.tokens > 2 * wanted || group.tokens >= left) continue;
    hold(group, HeldOut::whole);
    wanted -= group.tokens;
    left -= group.tokens;
  }
  return plan;
}

/// The document has at least two tokens.
void hold_out_end(const TokenFile::Document& document, double fraction, TextSplit& split) {
  const std::int64_t size = document.end - document.begin;
  const auto held = std::clamp<std::int64_t>(std::llround(fraction * static_cast<double>(size)), 1, size - 1);
  const std::int64_t cut = document.end - held;
  split.train.append(document.begin, cut, cut);
  // At the start one token more, from which the first that is held out is predicted.
  split.valid.append(split.valid.size() == 0 ? cut - 1 : cut, document.end, document.next);
}

TextSplit follow_plan(const SharedTokens& file, double fraction, const DocumentPlan& plan) {
  TextSplit split{TokenRun(file), TokenRun(file)};
  for (std::int64_t i = 0; i < file->documents(); ++i) {
    const TokenFile::Document document = file->document(i);
    if (plan.held[i] == HeldOut::end && document.end - document.begin >= 2) {
      hold_out_end(document, fraction, split);
    } else {
      (plan.held[i] == HeldOut::whole ? split.valid : split.train).append(document.begin, document.end, document.next);
    }
  }
  const std::int64_t whole = std::ranges::count(plan.held, HeldOut::whole);
  const std::int64_t ends = std::ranges::count(plan.held, HeldOut::end);
  split.notes.push_back(fmt::format("held out {}: {}{}{}", counted_noun(file->size() - split.train.size(), "token"),
                                    whole > 0 ? counted_noun(whole, "whole document") : "",
                                    whole > 0 && ends > 0 ? ", and " : "",
                                    ends > 0 ? "the end of " + counted_noun(ends, "document") : ""));
  if (plan.copies > 0) {
    split.notes.push_back(fmt::format("{} of {} documents repeat another, and stay on its side of the split",
                                      plan.copies, plan.held.size()));
  }
  return split;
}

std::vector<data::Identity> identities_of_documents(const TokenFile& file) {
  std::vector<data::Identity> identities(file.documents());
  for (std::int64_t i = 0; i < file.documents(); ++i) identities[i].content = file.document(i).digest;
  return identities;
}

}  // namespace

TextSplit split_text(const SharedTokens& file, double fraction) {
  // A few documents that each recur many times cannot be kept apart, and new text will repeat them too.
  for (const bool keeps_copies_together : {true, false}) {
    if (splits_as_first_edition()) break;
    TextSplit split = follow_plan(file, fraction, plan_documents(*file, fraction, keeps_copies_together));
    if (split.valid.size() >= 2) return split;
  }
  TextSplit split{TokenRun(file), TokenRun(file)};
  hold_out_end({.end = file->size(), .next = file->size()}, fraction, split);
  split.notes.push_back("held out the last " + counted_noun(split.valid.size() - 1, "token"));
  return split;
}

TextSplit split_text(const SharedTokens& train, const SharedTokens& valid) {
  if (is_first_edition()) return {TokenRun::whole(train), TokenRun::whole(valid)};
  const auto copies = find_copies(
      train->documents(), [&](std::int64_t i) { return train->document(i).digest; }, identities_of_documents(*valid));
  TextSplit split{TokenRun(train), TokenRun::whole(valid)};
  for (std::int64_t i = 0; i < train->documents(); ++i) {
    if (std::ranges::binary_search(copies, i)) continue;
    const TokenFile::Document document = train->document(i);
    split.train.append(document.begin, document.end, document.next);
  }
  if (!copies.empty()) {
    split.notes.push_back(
        fmt::format("left out {} that data.valid has too", counted_noun(std::ssize(copies), "document")));
  }
  constexpr std::int64_t beyond_chance = 128;  // Tokens.
  if (valid->documents() == 1 && has_passages_of(split.train, split.valid, beyond_chance, 0.5)) {
    throw InputError(
        "the text of data.valid is also a part of data.path, and what is evaluated on is never trained on; cut it out "
        "there, or give data.valid a fraction");
  }
  return split;
}

}  // namespace troupe::detail
