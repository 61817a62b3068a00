#pragma once

#include "tests/core/fixtures.hpp"
#include "troupe/data/detail/tables/keys.hpp"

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

/// A table with a row for each number below `rows`.
inline std::string table_of(std::string header, int rows, const std::function<std::string(int)>& row) {
  for (int i = 0; i < rows; ++i) header += '\n' + row(i);
  return header + '\n';
}

/// Reads tables through a job file, as users do.
class CsvFixture : public testing::Test {
 protected:
  /// `keys` are more lines of the job's `[data]`. If they begin with `text`, the table is one of texts.
  data::Splits read(std::string_view table, const std::string& keys = "", std::int64_t context = 0) const {
    folder.write("t.csv", table);
    return read_file("t.csv", context > 0 ? keys + "\n[model]\ncontext = " + std::to_string(context) : keys);
  }

  data::Splits read_file(const std::string& name, const std::string& keys = "",
                         const data::Preparation* first = nullptr) const {
    const Config config =
        Config::parse("[data]\npath = '" + name + "'\nlabel = " + label + '\n' + keys, folder.path() / "job.toml");
    data::Splits splits = keys.starts_with("text")
                              ? detail::read_csv_texts(config, first, published ? &*published : nullptr)
                              : detail::read_csv(config, first);
    config.reject_unknown_keys();
    return splits;
  }

  Matrix rows(std::string_view table, const std::string& keys = "") const {
    return matrix_of(*read(table, keys).train);
  }

  Matrix answers(const data::Splits& splits, std::string_view content, const char* name = "new.csv") const {
    return matrix_of(*splits.preparation->unlabelled(folder.write(name, content)).samples);
  }

  /// The message, without the folder before each file's name.
  std::string fault_of(const std::function<void()>& action) const {
    std::string message = refusal(action);
    const std::string prefix = folder.path().string() + '/';
    for (std::size_t at = 0; (at = message.find(prefix)) != std::string::npos;) message.erase(at, prefix.size());
    return message;
  }

  std::string fault(std::string_view table, const std::string& keys = "") const {
    return fault_of([&] { read(table, keys); });
  }

  ScratchFolder folder;
  std::string label = "'y'";  ///< As the job spells it.
  std::optional<detail::PublishedText> published;
};

}  // namespace troupe::test
