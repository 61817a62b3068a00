#include "troupe/hub/detail/remote.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "troupe/core/detail/file.hpp"
#include "troupe/hub/detail/checksum.hpp"

namespace troupe::detail {
namespace {

constexpr std::uint64_t large_file = 10'000'000;

/// The hub counts requests over five minutes.
constexpr std::chrono::seconds longest_wait{300};

bool is_hex(std::string_view text, std::size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool is_plain(char letter) {
  return (letter >= '0' && letter <= '9') || (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
         letter == '_' || letter == '-' || letter == '.';
}

std::string escaped(std::string_view part) {
  std::string text;
  for (const char letter : part) {
    text += is_plain(letter) ? std::string(1, letter) : fmt::format("%{:02X}", static_cast<unsigned char>(letter));
  }
  return text;
}

/// The hub tags a large file with its SHA-256 and a small one with its name in Git. Some mirrors give a bare SHA-1.
bool matches(const RemoteFile& file, const std::filesystem::path& copy) {
  const MappedFile mapped(copy, MappedFile::Access::whole);
  const auto bytes = mapped.bytes();
  if (file.size.value_or(bytes.size()) != bytes.size()) return false;
  if (is_hex(file.tag, 64)) return checksum(Hash::sha256, "", &mapped) == file.tag;
  if (!is_hex(file.tag, 40)) return true;
  return checksum(Hash::sha1, fmt::format("blob {}{}", bytes.size(), '\0'), &mapped) == file.tag ||
         checksum(Hash::sha1, "", &mapped) == file.tag;
}

/// A redirect to a store of large files speaks of the file in headers of its own.
RemoteFile describe(const std::string& name, const HttpResponse& response) {
  std::string tag = response.header(response.headers.contains("x-linked-etag") ? "x-linked-etag" : "etag");
  if (tag.starts_with("W/")) tag.erase(0, 2);
  std::erase(tag, '"');
  RemoteFile file{name, response.header("x-repo-commit"), tag};
  std::string size = response.header("x-linked-size");
  if (size.empty() && response.status == 200) size = response.header("content-length");
  if (std::uint64_t count = 0; std::from_chars(size.data(), size.data() + size.size(), count).ec == std::errc()) {
    file.size = count;
  }
  return file;
}

/// The hub names the seconds until it counts anew, as in `RateLimit: "resolvers";r=0;t=55`, and does so in every
/// answer. Other servers send Retry-After.
std::chrono::seconds wait_named_in(const HttpResponse& response) {
  std::string limit = response.status == 429 ? response.header("ratelimit") : "";
  std::erase(limit, ' ');
  int seconds = 0;
  if (const std::size_t at = limit.find(";t="); at != std::string::npos) {
    std::from_chars(limit.data() + at + 3, limit.data() + limit.size(), seconds);
  }
  return std::max(response.retry_after, std::chrono::seconds(seconds));
}

}  // namespace

bool is_commit(std::string_view text) { return is_hex(text, 40); }

bool is_plain_word(std::string_view text) {
  return !text.empty() && text.size() <= 200 && text[0] != '.' && std::ranges::all_of(text, is_plain);
}

HttpRequest RemoteModel::request(const std::string& revision, const std::string& name) const {
  return {fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, id_, escaped(revision), escaped(name)),
          settings_.token, settings_.silence};
}

void RemoteModel::refuse(const HttpResponse& response, const std::string& name) const {
  const long status = response.status;
  const std::string answer = fmt::format("{} answers {} for {}", origin_of(settings_.endpoint), status, name);
  if (response.header("x-error-code") == "RevisionNotFound") throw InputError(answer + ": there is no such revision");
  if (status == 401 || status == 403 || status == 404) {
    throw InputError(
        fmt::format("{}: there is no such model, or it is private or gated and {}", answer,
                    settings_.token.empty() ? "needs a token in HF_TOKEN" : "the token gives no access to it"));
  }
  if (status == 429) {
    throw PassingError(fmt::format("{}: too many requests{}", answer,
                                   settings_.token.empty() ? ", and a token in HF_TOKEN would allow more" : ""),
                       wait_named_in(response));
  }
  if (status == 408 || status >= 500) throw PassingError(answer, wait_named_in(response));
  throw Error(answer);
}

void RemoteModel::persist(const std::function<void()>& attempt, const std::function<std::uint64_t()>& progress) const {
  std::uint64_t furthest = progress();
  for (int failures = 0;;) {
    try {
      return attempt();
    } catch (const PassingError& error) {
      if (progress() > furthest) failures = 0;
      furthest = std::max(furthest, progress());
      if (++failures >= tries_) throw;
      const std::chrono::seconds wait = error.wait();
      if (wait > longest_wait) throw Error(fmt::format("{}; try again in {} s", error.what(), wait.count()));
      if (wait.count() > 0 && settings_.announce) {
        settings_.announce(fmt::format("{}; waiting {} s, as it asks", error.what(), wait.count()));
      }
      settings_.sleep(wait + (settings_.pause * (1 << (failures - 1))));  // The server's figure is rounded.
    }
  }
}

std::optional<RemoteFile> RemoteModel::find(const std::string& revision, const std::string& name) const {
  std::optional<RemoteFile> file;
  const auto ask = [&] {
    const HttpResponse response = http_head(request(revision, name), "x-linked-etag");
    const std::string code = response.header("x-error-code");
    if (response.status == 404 && (code.empty() || code == "EntryNotFound")) return;
    if (response.status >= 400) refuse(response, name);
    file = describe(name, response);
  };
  persist(ask, [] { return 0; });
  if (file && is_commit(revision)) file->commit = revision;
  if (file && !(is_commit(file->commit) && is_plain_word(file->tag))) {
    throw Error(fmt::format("{} names no commit or no ETag for {}; check HF_ENDPOINT and the proxy settings",
                            origin_of(settings_.endpoint), name));
  }
  return file;
}

void RemoteModel::download_rest(const RemoteFile& file, PartialFile& partial) const {
  if (file.size && partial.size() >= *file.size) return;
  if (!file.size) partial.clear();
  const auto take = [&](std::uint64_t offset, std::string_view piece) {
    if (offset == 0) partial.clear();
    if (file.size && offset + piece.size() > *file.size) {
      throw Error(fmt::format("{} is longer than the {} bytes that the server has announced", file.name, *file.size));
    }
    partial.append(std::as_bytes(std::span(piece)));
  };
  const HttpResponse response = http_get(request(file.commit, file.name), partial.size(), take);
  if (response.status / 100 != 2) refuse(response, file.name);
}

void RemoteModel::download(const RemoteFile& file, PartialFile& partial) const {
  if (settings_.announce && file.size >= large_file) {
    settings_.announce(fmt::format("downloading {} of {} ({} MB)", file.name, id_, *file.size / 1'000'000));
  }
  const auto attempt = [&] {
    download_rest(file, partial);
    if (matches(file, partial.path())) return;
    partial.clear();
    throw PassingError(fmt::format("{} arrives damaged: it has not the size and checksum announced", file.name));
  };
  persist(attempt, [&] { return partial.size(); });
}

}  // namespace troupe::detail
