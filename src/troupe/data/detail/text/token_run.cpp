#include "troupe/data/detail/text/token_run.hpp"

#include <algorithm>
#include <utility>

#include "troupe/core/detail/hash.hpp"

namespace troupe::detail {

TokenRun TokenRun::whole(const std::shared_ptr<const TokenFile>& file) {
  TokenRun run(file);
  run.append(0, file->size(), file->size());
  return run;
}

void TokenRun::append(std::int64_t begin, std::int64_t end, std::int64_t next) {
  if (!parts_.empty()) parts_.back().end += separator_due_;
  size_ += std::exchange(separator_due_, next - end);
  if (parts_.empty() || parts_.back().end != begin) parts_.push_back({size_, begin, begin});
  parts_.back().end = end;
  size_ += end - begin;
}

std::uint64_t TokenRun::fingerprint() const {
  std::uint64_t key = file_->digest();
  for (const Part& part : parts_) key = derive(derive(key, part.begin), part.end - part.begin);
  return key;
}

void TokenRun::copy(std::int64_t first, std::span<std::byte> row) const {
  for (auto part = std::ranges::upper_bound(parts_, first, {}, &Part::place) - 1; !row.empty(); ++part) {
    const std::int64_t begin = part->begin + first - part->place;
    const std::int64_t count = std::min<std::int64_t>(part->end - begin, std::ssize(row) / 4);
    file_->copy(begin, row.first(count * 4));
    row = row.subspan(count * 4);
    first += count;
  }
}

std::vector<std::vector<std::int32_t>> TokenRun::first_documents(std::int64_t count, std::int64_t longest) const {
  std::vector<std::vector<std::int32_t>> pieces;
  std::int64_t document = 0;
  for (const Part& part : parts_) {
    for (std::int64_t at = part.begin; at < part.end && std::ssize(pieces) < count; at += std::ssize(pieces.back())) {
      while (file_->document(document).next <= at) ++document;
      const std::int64_t end = std::min({file_->document(document).next, part.end, at + longest});
      file_->copy(at, std::as_writable_bytes(std::span(pieces.emplace_back(end - at))));
    }
  }
  return pieces;
}

std::vector<std::uint64_t> TokenRun::document_digests() const {
  std::vector<std::uint64_t> digests;
  std::int64_t number = 0;
  for (const Part& part : parts_) {
    for (; number < file_->documents() && file_->document(number).end <= part.end; ++number) {
      if (const auto document = file_->document(number); document.end > part.begin) digests.push_back(document.digest);
    }
  }
  return digests;
}

}  // namespace troupe::detail
