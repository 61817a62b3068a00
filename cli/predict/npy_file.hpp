#pragma once

#include "troupe/core/detail/partial_file.hpp"

namespace troupe::cli {

/// A matrix of f32 in NumPy's format, written a row at a time. It gets its name only when it is whole.
class NpyFile {
 public:
  explicit NpyFile(const std::filesystem::path& file);

  /// All have one width.
  void add(std::span<const float> row);
  void publish();

 private:
  void flush();

  detail::PartialFile file_;
  std::vector<float> waiting_;
  std::size_t rows_ = 0;
  std::size_t width_ = 0;
};

}  // namespace troupe::cli
