#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include <utility>

namespace troupe::detail {

/// Owns a file descriptor, or a negative number for none.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(other.release()) {}
  Descriptor& operator=(Descriptor&&) = delete;
  ~Descriptor() {
    if (is_open()) ::close(number_);
  }

  bool is_open() const { return number_ >= 0; }
  int number() const { return number_; }
  int release() { return std::exchange(number_, -1); }

 private:
  int number_;
};

inline Descriptor open_file(const std::filesystem::path& file, int flags) {
  return Descriptor(::open(file.c_str(), flags | O_CLOEXEC, 0666));
}

}  // namespace troupe::detail
