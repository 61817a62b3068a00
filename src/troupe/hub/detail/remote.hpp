#pragma once

#include <optional>
#include <string>

#include "troupe/core/detail/partial_file.hpp"
#include "troupe/hub/detail/http.hpp"
#include "troupe/hub/detail/hub.hpp"

namespace troupe::detail {

/// What the hub says of a file. The commit and the tag are fit to be names of files.
struct RemoteFile {
  std::string name;
  std::string commit;
  std::string tag;  ///< Names the content, and is mostly its checksum.
  std::optional<std::uint64_t> size;
};

bool is_commit(std::string_view text);

/// Whether it has only letters, digits, '_', '-' and '.', and does not begin with a dot.
bool is_plain_word(std::string_view text);

/// A model on the hub. A fault that may pass is tried again a few times.
class RemoteModel {
 public:
  RemoteModel(std::string id, HubSettings settings, int tries)
      : id_(std::move(id)), settings_(std::move(settings)), tries_(tries) {}

  /// Nothing if the model has no such file.
  std::optional<RemoteFile> find(const std::string& revision, const std::string& name) const;

  /// Goes on from what `partial` holds, and returns only when that has the file's size and checksum.
  void download(const RemoteFile& file, PartialFile& partial) const;

 private:
  HttpRequest request(const std::string& revision, const std::string& name) const;
  [[noreturn]] void refuse(const HttpResponse& response, const std::string& name) const;
  void download_rest(const RemoteFile& file, PartialFile& partial) const;

  /// A try that has taken `progress` further than ever does not count.
  void persist(const std::function<void()>& attempt, const std::function<std::uint64_t()>& progress) const;

  std::string id_;
  HubSettings settings_;
  int tries_;
};

}  // namespace troupe::detail
