#include "troupe/data/detail/chat/chat_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <sstream>

#include "troupe/core/error.hpp"
#include "troupe/data/detail/digest.hpp"
#include "troupe/data/detail/text/token_file.hpp"

namespace troupe::detail {

ChatFile::ChatFile(std::span<const std::byte> bytes, std::shared_ptr<const void> owner, std::string_view origin)
    : owner_(std::move(owner)) {
  const auto expect = [&](bool holds) {
    if (!holds) throw InputError(fmt::format("{}: is damaged; remove it", origin));
  };
  expect(bytes.size() >= sizeof trailer_);
  const auto body = bytes.first(bytes.size() - sizeof trailer_);
  std::memcpy(&trailer_, body.data() + body.size(), sizeof trailer_);
  expect(trailer_.magic == Trailer().magic && trailer_.version == format && trailer_.width >= 1 &&
         trailer_.width <= sizeof(std::uint32_t) && trailer_.tokens <= body.size() / trailer_.width);
  tokens_ = body.first(trailer_.tokens * trailer_.width);
  const auto rest = body.subspan(tokens_.size());
  expect(trailer_.records <= rest.size() / sizeof(Record) && content_digest(rest, trailer_.records) == trailer_.check);
  index_ = rest.first(trailer_.records * sizeof(Record));
  const Record last = size() > 0 ? record(size() - 1) : Record();
  expect(std::cmp_equal(last.begin + last.length(), trailer_.tokens));
  expect(tokens_.size() > TokenFile::small || digest_of_sequences() == trailer_.digest);

  const auto text = rest.subspan(index_.size());
  std::istringstream lines{std::string(reinterpret_cast<const char*>(text.data()), text.size())};
  for (std::string line; std::getline(lines, line);) notes_.push_back(line);
}

ChatFile::Record ChatFile::record(std::int64_t number) const {
  Record found;
  std::memcpy(&found, &index_[number * sizeof found], sizeof found);
  return found;
}

ChatTokens ChatFile::tokens(const Record& record, int sequence, std::int64_t length) const {
  const std::int64_t begin = record.begin + (sequence == 0 ? 0 : record.lengths[0]);
  ChatTokens found{std::vector<std::int32_t>(length), std::vector<bool>(length)};
  for (std::int64_t i = 0; i < length; ++i) {
    std::uint32_t stored = 0;
    std::memcpy(&stored, &tokens_[(begin + i) * trailer_.width], trailer_.width);
    found.tokens[i] = static_cast<std::int32_t>(stored >> 1);
    found.trained[i] = (stored & 1) != 0;
  }
  return found;
}

std::uint64_t ChatFile::digest_of_sequences() const {
  std::uint64_t key = 0;
  std::size_t at = 0;
  for (std::int64_t number = 0; number < size(); ++number) {
    for (const std::size_t length : record(number).lengths) {
      if (length > 0) key = content_digest(tokens_.subspan(at, length * trailer_.width), key);
      at += length * trailer_.width;
    }
  }
  return key;
}

ChatFileWriter::ChatFileWriter(std::int64_t vocabulary, Write write) : write_(std::move(write)) {
  trailer_.width = (std::bit_width(static_cast<std::uint64_t>((2 * vocabulary) - 1)) + 7) / 8;
}

void ChatFileWriter::add(ChatFile::Record record, std::span<const ChatTokens> sequences) {
  record.begin = static_cast<std::int64_t>(trailer_.tokens);
  for (std::size_t number = 0; const auto& [tokens, trained] : sequences) {
    const std::size_t begin = tokens_.size();
    tokens_.resize(begin + (tokens.size() * trailer_.width));
    for (std::size_t i = 0; i < tokens.size(); ++i) {
      const std::uint32_t stored = (static_cast<std::uint32_t>(tokens[i]) << 1) | (trained[i] ? 1 : 0);
      std::memcpy(&tokens_[begin + (i * trailer_.width)], &stored, trailer_.width);
    }
    trailer_.digest = content_digest(std::span(tokens_).subspan(begin), trailer_.digest);
    trailer_.tokens += tokens.size();
    record.lengths.at(number++) = static_cast<std::int32_t>(tokens.size());
    record.targets += std::count(trained.begin(), trained.end(), true);
  }
  index_.append(reinterpret_cast<const char*>(&record), sizeof record);
  ++trailer_.records;
  if (tokens_.size() < TokenFile::block) return;
  write_(tokens_);
  tokens_.clear();
}

void ChatFileWriter::finish(std::span<const std::string> notes) {
  write_(tokens_);
  for (const std::string& note : notes) index_ += note + "\n";
  trailer_.check = content_digest(std::as_bytes(std::span(index_)), trailer_.records);
  write_(std::as_bytes(std::span(index_)));
  write_(std::as_bytes(std::span(&trailer_, 1)));
}

}  // namespace troupe::detail
