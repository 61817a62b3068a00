#pragma once

#include <cmath>

#include "tests/core/fixtures.hpp"
#include "tests/data/pictures.hpp"
#include "troupe/core/detail/edition.hpp"
#include "troupe/data/detail/images/keys.hpp"

namespace troupe::test {

inline data::Splits by_first_edition(const std::function<data::Splits()>& read) {
  struct Restore {
    ~Restore() { detail::use_edition(detail::latest_edition); }
  } const restore;
  detail::use_edition(1);
  return read();
}

/// A folder with a cat of level 10 and a dog of level 20.
class Images : public testing::Test {
 protected:
  Images() {
    folder.write("cat/1.png", Picture::plain(10).png());
    folder.write("dog/1.png", Picture::plain(20).png());
  }

  data::Splits read() const { return data::images(options); }

  data::Splits read_job(const std::string& keys, const data::ImageOptions& defaults = {},
                        const data::Preparation* first = nullptr) const {
    const Config config = Config::parse("[data]\npath = '.'\n" + keys, folder.path() / "job.toml");
    data::Splits splits = detail::read_images(config, defaults, first);
    config.reject_unknown_keys();
    return splits;
  }

  std::string fault_with(const std::string& name, const std::string& bytes) const {
    const std::filesystem::path file = folder.write(name, bytes);
    std::string fault = refusal([&] { read(); });
    std::filesystem::remove(file);
    return fault;
  }

  /// Each sample's class and the level of its first pixel.
  static std::vector<std::pair<int, int>> contents(const data::Dataset& samples) {
    std::vector<std::pair<int, int>> pairs;
    for (std::int64_t i = 0; i < samples.size(); ++i) {
      const data::Sample sample = samples.sample(i);
      pairs.emplace_back(sample.target.values<std::int32_t>()[0], std::lround(sample.input.values<float>()[0] * 255));
    }
    return pairs;
  }

  static HostTensor augmented(const data::Dataset& samples, std::uint64_t key) {
    data::Sample sample = samples.sample(0);
    samples.copy_augmented(0, key, sample.input.bytes(), sample.target.bytes());
    return sample.input;
  }

  ScratchFolder folder;
  data::ImageOptions options{.path = folder.path(), .size = 4, .mean = {0, 0, 0}, .deviation = {1, 1, 1}};
};

}  // namespace troupe::test
