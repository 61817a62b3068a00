#pragma once

#include <filesystem>
#include <string>

namespace troupe::test {

/// One of those that tests/reference/parquet_files.py has pyarrow write.
std::filesystem::path parquet_file(const std::string& name);

}  // namespace troupe::test
