#include "troupe/data/preparation.hpp"

#include <fmt/format.h>

namespace troupe::data {

void Preparation::stream_unlabelled(const std::filesystem::path& path, std::span<const std::string> keep,
                                    const std::function<void(const Questions&)>& take) const {
  if (!keep.empty()) {
    throw InputError(
        fmt::format("{}: has no column {:?} to keep, since this run reads no table", path.string(), keep[0]));
  }
  take(unlabelled(path));
}

}  // namespace troupe::data
