#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "troupe/core/config.hpp"
#include "troupe/core/detail/encoding.hpp"

struct gzFile_s;  // NOLINT(readability-identifier-naming): zlib's.

namespace troupe::detail {

/// A file or a pipe of text, gzipped or not, a piece at a time. Every fault is an InputError that names the file.
class TextReader {
 public:
  /// `encoding` is that of a file which is not plainly Unicode; if it is empty, the file's bytes decide.
  explicit TextReader(const std::filesystem::path& file, const std::string& encoding = {});

  /// About a megabyte of UTF-8 with line feeds, in whole characters; empty at the end.
  std::string next();

  /// The file's own, as `data.encoding` would name it.
  const std::string& encoding() const { return decoder_.encoding(); }

  /// How many bytes have been read, once unpacked.
  std::uint64_t bytes_read() const { return bytes_read_; }

  /// The same before unpacking; negative for a pipe.
  std::int64_t offset() const;

 private:
  std::string_view read_block();

  std::string name_;
  TextDecoder decoder_;
  std::shared_ptr<gzFile_s> file_;
  std::unique_ptr<char[]> block_;
  std::uint64_t bytes_read_ = 0;
  bool ended_ = false;
};

struct TextFile {
  std::string text;      ///< UTF-8 with line feeds.
  std::string encoding;  ///< The file's own, as `data.encoding` would name it.
};

/// All that a TextReader gives. More than `limit` bytes, once unpacked, are an InputError.
TextFile read_text_file(const std::filesystem::path& file, std::size_t limit, const std::string& encoding = {});

/// The job's `data.encoding`, or "".
std::string read_encoding_key(const Config& config);

/// The file's extension in lower case, less any ".gz": ".csv" for "Rows.CSV.gz".
std::string extension_of(const std::filesystem::path& file);

}  // namespace troupe::detail
