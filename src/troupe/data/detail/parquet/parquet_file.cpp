#include "troupe/data/detail/parquet/parquet_file.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <fstream>

#include "troupe/core/detail/encoding.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/listing.hpp"
#include "troupe/data/detail/text_file.hpp"

namespace troupe::detail {
namespace {

namespace fs = std::filesystem;

/// More than for gzip, since a value that every row repeats is stored once.
constexpr std::uint64_t most_parquet_per_byte = 1000;
constexpr std::uint64_t always_read_of_parquet = 64 << 20;

/// Of a regular file, since a pipe would lose them.
std::string first_bytes(const fs::path& file) {
  std::string bytes(5, '\0');
  if (std::error_code absent; fs::is_regular_file(file, absent)) std::ifstream(file).read(bytes.data(), 5);
  return bytes;
}

/// The module lies in lib/, and this code there or in bin/. It is never unloaded, since Arrow has exit handlers.
auto* load_parquet_module(const std::string& origin) {
  Dl_info self{};
  ensure(dladdr(reinterpret_cast<void*>(&is_parquet), &self) != 0, "libtroupe can find its own file");
  const fs::path path = fs::path(self.dli_fname).parent_path() / "../lib/libtroupe_parquet.so";
  if (std::error_code absent; !fs::exists(path, absent)) {
    throw InputError(
        fmt::format("{}: is Parquet, and this build lacks its reader; save it as JSON Lines or CSV, or build Troupe "
                    "with libparquet",
                    origin));
  }
  void* const module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* const symbol = module != nullptr ? dlsym(module, "troupe_open_parquet") : nullptr;
  if (symbol == nullptr) throw InputError(fmt::format("{}: its reader cannot be loaded: {}", origin, dlerror()));
  return reinterpret_cast<decltype(&troupe_open_parquet)>(symbol);
}

/// The library's exceptions become ours.
void blame_file(const std::string& origin, const std::function<void()>& work) try { work(); } catch (const Error&) {
  throw;
} catch (const std::exception& error) {
  const std::string_view cause = error.what();
  throw InputError(fmt::format("{}: cannot be read as Parquet, and may be damaged or cut off: {:.200?}", origin,
                               cause.substr(0, cause.find('\n'))));
}

}  // namespace

bool is_parquet(const fs::path& file) {
  return is_one_of(file.extension().string(), {".parquet"}) || first_bytes(file) == "PAR1\x15";
}

ParquetFile::ParquetFile(const fs::path& file) : origin_(file.string()) {
  if (!first_bytes(file).starts_with("PAR1")) {
    TextReader(file).next();  // It says what else the file is, or why it cannot be read.
    throw InputError(fmt::format("{}: is not Parquet; if it is CSV or JSON, end its name in .csv or .jsonl", origin_));
  }
  static const auto open = load_parquet_module(origin_);
  blame_file(origin_, [&] {
    limit_ = always_read_of_parquet + (most_parquet_per_byte * fs::file_size(file));
    open(file.c_str(), reader_);
    if (!std::ranges::all_of(columns(), is_utf8, &ParquetColumn::name)) throw std::runtime_error("a name is not UTF-8");
  });
}

void ParquetFile::read(std::span<const int> columns,
                       const std::function<void(ParquetReader::Row&, std::int64_t)>& take) const {
  const auto expect_within_limit = [&](std::uint64_t bytes) {
    if (bytes <= limit_) return;
    throw InputError(
        fmt::format("{}: unpacks to more than the limit of {} times its size; if that is right, save it as "
                    "JSON Lines or CSV",
                    origin_, most_parquet_per_byte));
  };
  std::uint64_t values = 0;
  for (const int column : columns) values += this->columns()[column].values;
  expect_within_limit(values);

  std::uint64_t unpacked = 0;
  std::int64_t number = 0;
  if (columns.empty()) return;
  blame_file(origin_, [&] {
    reader_->read(columns, [&](ParquetReader::Row& row, std::size_t bytes) {
      expect_within_limit(unpacked += bytes);
      take(row, ++number);
    });
  });
}

void ParquetFile::refuse_row(std::int64_t row, std::string_view fault) const {
  throw InputError(fmt::format("{}: row {}: {}", origin_, row, fault));
}

}  // namespace troupe::detail
