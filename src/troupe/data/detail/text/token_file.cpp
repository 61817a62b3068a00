#include "troupe/data/detail/text/token_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <sstream>

#include "troupe/core/error.hpp"
#include "troupe/data/detail/digest.hpp"

namespace troupe::detail {
namespace {

MappedFile::Access access_for(const std::filesystem::path& file) {
  std::error_code reported_by_mapping;
  const bool is_small = std::filesystem::file_size(file, reported_by_mapping) <= TokenFile::small;
  return is_small ? MappedFile::Access::whole : MappedFile::Access::scattered;
}

std::uint64_t digest_of_tokens(std::span<const std::byte> bytes) {
  std::uint64_t key = 0;
  scan_mapped(bytes, TokenFile::block, [&](auto block) { key = digest(key, block); });
  return key;
}

}  // namespace

TokenFile::TokenFile(const std::filesystem::path& file) : mapped_(file, access_for(file)) {
  const auto expect = [&](bool holds) {
    if (!holds) throw InputError(fmt::format("{}: is damaged; remove it", file.string()));
  };
  expect(mapped_.bytes().size() >= sizeof trailer_);
  const auto body = mapped_.bytes().first(mapped_.bytes().size() - sizeof trailer_);
  std::memcpy(&trailer_, body.data() + body.size(), sizeof trailer_);
  const std::size_t width = trailer_.width;
  expect(trailer_.magic == Trailer().magic && trailer_.version == format && (width == 1 || width == 2 || width == 4) &&
         trailer_.count <= body.size() / width);
  const auto tokens = body.first(trailer_.count * width);
  const auto rest = body.subspan(tokens.size());
  expect(trailer_.documents <= rest.size() / sizeof(IndexEntry) &&
         content_digest(rest, trailer_.separator) == trailer_.check);
  expect((documents() > 0 ? entry(documents() - 1).end : 0) == size());
  expect(tokens.size() > small || digest_of_tokens(tokens) == trailer_.digest);

  const std::size_t notes_begin = tokens.size() + (trailer_.documents * sizeof(IndexEntry));
  std::istringstream lines{std::string(mapped_.text().substr(notes_begin, body.size() - notes_begin))};
  for (std::string line; std::getline(lines, line);) notes_.push_back(line);
}

TokenFile::IndexEntry TokenFile::entry(std::int64_t number) const {
  IndexEntry found;
  std::memcpy(&found, &mapped_.bytes()[(trailer_.count * trailer_.width) + (number * sizeof found)], sizeof found);
  return found;
}

TokenFile::Document TokenFile::document(std::int64_t number) const {
  const auto separator = static_cast<std::int64_t>(trailer_.separator);
  const IndexEntry own = entry(number);
  return {.begin = number > 0 ? entry(number - 1).end + separator : 0,
          .end = own.end,
          .next = std::min(own.end + separator, size()),
          .digest = own.digest};
}

void TokenFile::copy(std::int64_t first, std::span<std::byte> row) const {
  const auto fill = [&]<class Stored>(Stored stored) {
    for (std::int64_t i = 0; i < std::ssize(row) / 4; ++i) {
      std::memcpy(&stored, &mapped_.bytes()[(first + i) * sizeof stored], sizeof stored);
      const std::int32_t token = stored;
      std::memcpy(&row[i * sizeof token], &token, sizeof token);
    }
  };
  trailer_.width == 1 ? fill(std::uint8_t()) : trailer_.width == 2 ? fill(std::uint16_t()) : fill(std::int32_t());
}

}  // namespace troupe::detail
