#include "actors/runtime/simulated/memory_disk.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "troupe/core/error.hpp"

namespace troupe::actors::simulated {

std::optional<std::uint64_t> MemoryDisk::size(const Path& file) {
  const auto found = files_.find(file);
  return found == files_.end() ? std::nullopt : std::optional(found->second.bytes.size());
}

Bytes MemoryDisk::read(const Path& file, std::uint64_t offset, std::uint64_t count) {
  before_read(file);
  if (!size(file)) throw DiskError("read", file, std::make_error_code(std::errc::no_such_file_or_directory));
  const ByteView all = files_.at(file).bytes;
  const ByteView rest = all.subspan(std::min<std::uint64_t>(offset, all.size()));
  const ByteView bytes = rest.first(std::min<std::uint64_t>(count, rest.size()));
  return {bytes.begin(), bytes.end()};
}

void MemoryDisk::write(const Path& file, std::uint64_t keep, ByteView bytes) {
  before_write(file);
  const bool killed = killing();
  const ByteView written = bytes.first(killed || full_ ? bytes.size() / 2 : bytes.size());
  Bytes& contents = files_[file].bytes;
  contents.resize(std::min<std::uint64_t>(keep, contents.size()));
  contents.insert(contents.end(), written.begin(), written.end());
  if (killed) throw Killed();
  if (written.size() < bytes.size()) {
    throw DiskError("write", file, std::make_error_code(std::errc::no_space_on_device));
  }
}

void MemoryDisk::read_at(const Path& file, std::uint64_t offset, std::span<std::byte> into) {
  const Bytes bytes = read(file, offset, into.size());
  if (bytes.size() < into.size()) {
    throw Error(fmt::format("cannot read {}: it ends after {} bytes", file.string(), offset + bytes.size()));
  }
  std::ranges::copy(bytes, into.begin());
}

void MemoryDisk::write_at(const Path& file, std::uint64_t offset, ByteView bytes) {
  before_write(file);
  if (!size(file)) throw DiskError("write", file, std::make_error_code(std::errc::no_such_file_or_directory));
  const bool killed = killing();
  const ByteView written = bytes.first(killed || full_ ? bytes.size() / 2 : bytes.size());
  Bytes& contents = files_.at(file).bytes;
  contents.resize(std::max<std::uint64_t>(contents.size(), offset + written.size()));
  std::ranges::copy(written, std::span(contents).subspan(offset).begin());
  if (killed) throw Killed();
  if (written.size() < bytes.size()) {
    throw DiskError("write", file, std::make_error_code(std::errc::no_space_on_device));
  }
}

void MemoryDisk::for_each(std::int64_t count, const std::function<void(std::int64_t)>& task) {
  for (std::int64_t i = 0; i < count; ++i) task(i);
}

void MemoryDisk::sync(const Path& path) {
  if (killing()) throw Killed();
  if (const auto found = files_.find(path); found != files_.end()) found->second.synced = found->second.bytes;
}

void MemoryDisk::rename(const Path& from, const Path& to) {
  if (killing()) throw Killed();
  const std::vector<std::string> names = at_or_under(from);
  if (names.empty() || !list(to).empty()) throw Error(fmt::format("cannot write {}", to.string()));
  for (const std::string& name : names) {
    files_[to.string() + name.substr(from.string().size())] = std::move(files_.extract(name).mapped());
  }
}

void MemoryDisk::remove(const Path& path) {
  for (const std::string& name : at_or_under(path)) {
    if (killing()) throw Killed();
    files_.erase(name);
  }
}

void MemoryDisk::make_folder(const Path& /*folder*/) {}  // A folder is there for as long as it holds a file.

std::vector<std::string> MemoryDisk::list(const Path& folder) {
  const std::size_t start = folder.string().size() + 1;
  std::set<std::string> names;
  for (const std::string& name : at_or_under(folder)) {
    if (name.size() > start) names.insert(name.substr(start, name.find('/', start) - start));
  }
  return {names.begin(), names.end()};
}

void MemoryDisk::lose_power() {
  for (auto& [name, file] : files_) file.bytes = file.synced;
}

bool MemoryDisk::killing() {
  if (!changes_left_ || --*changes_left_ >= 0) return false;
  changes_left_.reset();
  return true;
}

std::vector<std::string> MemoryDisk::at_or_under(const Path& path) const {
  const std::string prefix = path.string() + "/";
  std::vector<std::string> names;
  if (files_.contains(path)) names.push_back(path);
  for (auto file = files_.lower_bound(prefix); file != files_.end() && file->first.starts_with(prefix); ++file) {
    names.push_back(file->first);
  }
  return names;
}

}  // namespace troupe::actors::simulated
