#include "tests/data/parquet_files.hpp"

namespace troupe::test {

std::filesystem::path parquet_file(const std::string& name) {
  return TROUPE_SOURCE_DIR "/tests/reference/parquet/" + name + ".parquet";
}

}  // namespace troupe::test
