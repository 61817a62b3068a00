#include "troupe/data/detail/text_file.hpp"

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "troupe/core/error.hpp"
#include "troupe/data/detail/listing.hpp"

namespace troupe::detail {
namespace {

/// Prose packs to a third and logs to a twentieth, while a file that is made to fill a disk packs to a thousandth.
constexpr std::uint64_t most_unpacked_per_byte = 200;
constexpr std::uint64_t always_unpacked = 64 << 20;

/// Some of these would otherwise pass for text.
void refuse_other_formats(const std::string& name, std::string_view bytes) {
  constexpr std::pair<std::string_view, std::string_view> formats[] = {
      {"\x1F\x8B", "is gzipped twice; unpack it first"},
      {"\x28\xB5\x2F\xFD", "is packed with zstd; unpack it first"},
      {"\xFD\x37zXZ", "is packed with xz; unpack it first"},
      {"BZh91AY&SY", "is packed with bzip2; unpack it first"},
      {"PK\3\4", "is a zip archive or an office document; unpack it, or save it as text or CSV"},
      {"\xD0\xCF\x11\xE0", "is a workbook or document of an older Office; save it as text or CSV"},
      {"PAR1\x15", "is Parquet, which is read only from a file of data that is neither gzipped nor a pipe"},
      {"%PDF-", "is a PDF document; save it as plain text"},
      {"{\\rtf1", "is an RTF document; save it as plain text"},
      {"version https://git-lfs", "is a Git LFS pointer; fetch the file itself with `git lfs pull`"}};
  for (const auto& [start, what] : formats) {
    if (bytes.starts_with(start)) throw InputError(fmt::format("{}: {}", name, what));
  }
}

[[noreturn]] void refuse_unreadable(const std::string& name, int cause) {
  throw InputError(fmt::format("{}: cannot be read: {}", name, std::generic_category().message(cause)));
}

}  // namespace

// zlib passes a file that is not gzipped through as it is.
TextReader::TextReader(const std::filesystem::path& file, const std::string& encoding)
    : name_(file.string()),
      decoder_(name_, encoding),
      block_(std::make_unique_for_overwrite<char[]>(TextDecoder::block_size)) {
  gzFile opened = gzopen(file.c_str(), "rbe");
  if (opened == nullptr) refuse_unreadable(name_, errno);
  file_.reset(opened, gzclose);
}

std::string TextReader::next() {
  std::string text;
  while (text.empty() && !ended_) text = decoder_.decode(read_block());
  return text;
}

std::int64_t TextReader::offset() const { return gzoffset(file_.get()); }

std::string_view TextReader::read_block() {
  const int count = gzread(file_.get(), block_.get(), TextDecoder::block_size);
  const int cause = errno;
  int status = Z_OK;
  gzerror(file_.get(), &status);
  if (status == Z_ERRNO) refuse_unreadable(name_, cause);
  if (status != Z_OK) throw InputError(fmt::format("{}: is gzipped, and damaged or cut off", name_));
  const std::string_view block(block_.get(), count);
  if (bytes_read_ == 0) refuse_other_formats(name_, block);
  bytes_read_ += block.size();
  ended_ = block.size() < TextDecoder::block_size;
  const std::int64_t packed = offset();
  if (packed >= 0 && bytes_read_ > always_unpacked + (most_unpacked_per_byte * packed)) {
    throw InputError(fmt::format("{}: unpacks to more than the limit of {} times its size; if that is right, unpack it",
                                 name_, most_unpacked_per_byte));
  }
  return block;
}

TextFile read_text_file(const std::filesystem::path& file, std::size_t limit, const std::string& encoding) {
  const auto expect_within_limit = [&](std::uintmax_t size) {
    if (size > limit) throw InputError(fmt::format("{}: is larger than the limit of {} bytes", file.string(), limit));
  };
  std::string text;
  std::error_code is_pipe;
  if (const std::uintmax_t size = std::filesystem::file_size(file, is_pipe); !is_pipe) {
    expect_within_limit(size);
    text.reserve(size);
  }
  TextReader reader(file, encoding);
  for (std::string piece = reader.next(); !piece.empty(); piece = reader.next()) {
    expect_within_limit(std::max<std::uintmax_t>(reader.bytes_read(), text.size() + piece.size()));
    text += piece;
  }
  return {std::move(text), reader.encoding()};
}

std::string read_encoding_key(const Config& config) {
  const auto name = config.find<std::string>("data.encoding");
  config.require(!name || is_encoding(*name), "data.encoding",
                 R"(an encoding such as "windows-1250", "Shift_JIS" or "macintosh")");
  return name.value_or("");
}

std::string extension_of(const std::filesystem::path& file) {
  const std::string last = lower_case(file.extension().string());
  return last == ".gz" ? lower_case(file.stem().extension().string()) : last;
}

}  // namespace troupe::detail
