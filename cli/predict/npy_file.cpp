#include "cli/predict/npy_file.hpp"

#include <fmt/format.h>

#include <bit>
#include <fstream>

#include "troupe/core/error.hpp"

namespace troupe::cli {
namespace {

/// Version 1.0. It has one size for any shape, so that it can be filled in last.
std::string npy_header(std::size_t rows, std::size_t width) {
  using namespace std::string_view_literals;
  static_assert(std::endian::native == std::endian::little);
  constexpr char length = 118;  // Of what follows it, which makes 128 bytes in all.
  const std::string fields =
      fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}", rows, width);
  return fmt::format("{}{}{}{:<{}}\n", "\x93NUMPY\1\0"sv, length, '\0', fields, length - 1);
}

}  // namespace

NpyFile::NpyFile(const std::filesystem::path& file) : file_(file) {
  const std::string header = npy_header(0, 0);
  file_.append(std::as_bytes(std::span(header)));
}

void NpyFile::add(std::span<const float> row) {
  constexpr std::size_t most_waiting = 1 << 16;
  ++rows_;
  width_ = row.size();
  waiting_.insert(waiting_.end(), row.begin(), row.end());
  if (waiting_.size() >= most_waiting) flush();
}

void NpyFile::flush() {
  file_.append(std::as_bytes(std::span(waiting_)));
  waiting_.clear();
}

void NpyFile::publish() {
  flush();
  std::fstream start(file_.path(), std::ios::binary | std::ios::in | std::ios::out);
  if (!(start << npy_header(rows_, width_) << std::flush)) {
    throw Error(fmt::format("{}: cannot be written", file_.path().string()));
  }
  file_.publish();
}

}  // namespace troupe::cli
