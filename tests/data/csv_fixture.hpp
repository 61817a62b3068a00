#pragma once

#include "tests/core/fixtures.hpp"
#include "troupe/data/detail/csv_keys.hpp"

namespace troupe::test {

/// Each sample's input followed by its target.
using Matrix = std::vector<std::vector<float>>;

inline Matrix matrix_of(const data::Dataset& samples) {
  Matrix rows(samples.size());
  for (std::int64_t i = 0; i < samples.size(); ++i) {
    const data::Sample sample = samples.sample(i);
    for (const HostTensor* tensor : {&sample.input, &sample.target}) {
      if (tensor->type().dtype == DType::f32) {
        for (const float value : tensor->values<float>()) rows[i].push_back(value);
      } else {
        for (const std::int32_t value : tensor->values<std::int32_t>()) rows[i].push_back(value);
      }
    }
  }
  return rows;
}

/// Reads tables whose label is the column "y" through a job file, as users do.
class CsvFixture : public testing::Test {
 protected:
  /// `keys` are more lines of the job's `[data]`.
  data::Splits read(std::string_view table, const std::string& keys = "", std::int64_t context = 0) const {
    folder.write("t.csv", table);
    const Config config = Config::parse("[data]\npath = 't.csv'\nlabel = 'y'\n" + keys, folder.path() / "job.toml");
    data::Splits splits = detail::read_csv(config, {.context = context});
    config.reject_unknown_keys();
    return splits;
  }

  Matrix rows(std::string_view table, const std::string& keys = "") const {
    return matrix_of(*read(table, keys).train);
  }

  /// The message, from the file's name on.
  std::string fault_of(const std::function<void()>& action) const {
    const std::string message = refusal(action);
    return message.starts_with(folder.path().string()) ? message.substr(folder.path().string().size() + 1) : message;
  }

  std::string fault(std::string_view table, const std::string& keys = "") const {
    return fault_of([&] { read(table, keys); });
  }

  ScratchFolder folder;
};

}  // namespace troupe::test
