// The cache has a folder models--OWNER--NAME for each model, which holds
//   blobs/TAG               a file's content
//   snapshots/COMMIT/FILE   a link to its blob
//   .no_exist/COMMIT/FILE   an empty file for one that the hub does not have
//   refs/REVISION           the commit that a branch or tag stands for
// Each appears whole or not at all, and a snapshot's weights come last: where they are, all else is.

#include "troupe/hub/detail/hub.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "troupe/core/detail/file.hpp"
#include "troupe/hub/detail/remote.hpp"
#include "troupe/store/detail/header.hpp"

namespace troupe::detail {
namespace {

namespace fs = std::filesystem;

constexpr int tries = 4;
constexpr const char* config_name = "config.json";

struct HubName {
  std::string owner;
  std::string model;
  std::string revision;
};

std::optional<HubName> parse(std::string_view text) {
  const std::size_t at = text.find('@');
  const std::string_view id = text.substr(0, at);
  const std::size_t slash = id.find('/');
  if (slash == std::string_view::npos || id.find("--") != std::string_view::npos) return {};
  HubName name{std::string(id.substr(0, slash)), std::string(id.substr(slash + 1)),
               std::string(at == std::string_view::npos ? "main" : text.substr(at + 1))};
  const fs::path revision = name.revision;  // As in refs/pr/1.
  const auto is_plain_part = [](const fs::path& part) { return is_plain_word(part.string()); };
  if (!is_plain_word(name.owner) || !is_plain_word(name.model) || revision.empty() ||
      !std::all_of(revision.begin(), revision.end(), is_plain_part)) {
    return {};
  }
  return name;
}

void write_small(const fs::path& file, std::string_view content) {
  fs::create_directories(file.parent_path());
  const std::span<const std::byte> bytes = std::as_bytes(std::span(content));
  replace_file(file, {&bytes, 1});
}

/// One revision of a model in the cache.
class CachedModel {
 public:
  CachedModel(const HubName& name, const HubSettings& settings)
      : revision_(name.revision),
        root_(settings.cache / fmt::format("models--{}--{}", name.owner, name.model)),
        locks_(settings.cache / ".locks" / root_.filename()) {
    std::string commit = revision_;
    if (!is_commit(commit) && fs::is_regular_file(ref())) commit = read_file(ref(), 4096).substr(0, 40);
    if (is_commit(commit)) commit_ = commit;
  }

  fs::path snapshot() const { return root_ / "snapshots" / commit_; }

  bool has_weights() const {
    if (commit_.empty() || !has(config_name)) return false;
    return has(weights_name) ||
           (has(shard_index_name) && std::ranges::all_of(shards(), [&](const auto& shard) { return has(shard); }));
  }

  /// Another program may have fetched the weights alone. These two are asked for last, and transformers asks for them
  /// too, so a tokenizer that it has cached needs no network.
  bool has_extras() const {
    return is_known("tokenizer.json") && (!has("tokenizer.json") || is_known("chat_template.jinja"));
  }

  void fetch_extras(const RemoteModel& remote) const {
    fetch(remote, "preparation.json");
    for (const std::string_view name : model_settings_files) fetch(remote, name);
    for (const std::string_view name : tokenizer_files) fetch(remote, name);
  }

  void fetch_description(const RemoteModel& remote) {
    const auto config = remote.find(revision_, config_name);
    if (!config) throw InputError("the hub has no such model or revision, or it has no config.json");
    commit_ = config->commit;
    store(remote, *config);
    fetch_extras(remote);
  }

  void fetch_rest(const RemoteModel& remote) const {
    fetch_weights(remote);
    if (revision_ != commit_) write_small(ref(), commit_);
  }

 private:
  fs::path ref() const { return root_ / "refs" / revision_; }
  fs::path absence(std::string_view name) const { return root_ / ".no_exist" / commit_ / name; }
  bool has(std::string_view name) const { return fs::exists(snapshot() / name); }
  bool is_known(std::string_view name) const { return has(name) || fs::exists(absence(name)); }

  std::set<std::string> shards() const {
    std::set<std::string> names;
    for (const auto& [tensor, shard] : read_shard_index(snapshot() / shard_index_name)) names.insert(shard);
    return names;
  }

  void fetch_weights(const RemoteModel& remote) const {
    if (fetch(remote, weights_name)) return;
    if (!fetch(remote, shard_index_name)) {
      throw InputError(remote.find(commit_, "pytorch_model.bin")
                           ? "it has its weights only as pytorch_model.bin, a Python pickle; load the model with "
                             "transformers and call save_pretrained, which writes safetensors"
                           : "it has no model.safetensors");
    }
    for (const std::string& shard : shards()) {
      if (!fetch(remote, shard)) throw InputError(fmt::format("it lacks {:.200?}, which its index names", shard));
    }
  }

  /// Whether the model has such a file.
  bool fetch(const RemoteModel& remote, std::string_view name) const {
    if (has(name)) return true;
    const auto file = remote.find(commit_, std::string(name));
    if (file) {
      store(remote, *file);
    } else {
      write_small(absence(name), "");
    }
    return file.has_value();
  }

  void store(const RemoteModel& remote, const RemoteFile& file) const {
    if (has(file.name)) return;
    const fs::path blob = root_ / "blobs" / file.tag;
    make_once(blob, locks_ / (file.tag + ".lock"), [&](PartialFile& partial) { remote.download(file, partial); });
    fs::create_directories(snapshot());
    std::error_code no_link;
    fs::create_symlink(fs::path("../../blobs") / file.tag, snapshot() / file.name, no_link);
    if (has(file.name)) return;
    // The file system has no links, or a broken one is in the way.
    const MappedFile content(blob, MappedFile::Access::whole);
    const auto bytes = content.bytes();
    replace_file(snapshot() / file.name, {&bytes, 1});
  }

  std::string revision_;
  fs::path root_;
  fs::path locks_;
  std::string commit_;  ///< Empty while it is unknown.
};

/// Has the cache hold all but the weights. Returns whether it holds those too.
bool describe_model(CachedModel& model, const std::string& id, const HubSettings& settings) {
  if (!model.has_weights()) {
    if (settings.offline) {
      throw InputError(fmt::format("it is not in {}, or not all of it, and HF_HUB_OFFLINE forbids a download",
                                   settings.cache.string()));
    }
    model.fetch_description(RemoteModel(id, settings, tries));
    return false;
  }
  try {
    if (!model.has_extras() && !settings.offline) model.fetch_extras(RemoteModel(id, settings, 1));
  } catch (const std::runtime_error& error) {
    if (settings.announce) settings.announce(fmt::format("taking {} as it is in the cache: {}", id, error.what()));
  }
  return true;
}

template <class Action>
auto getting(std::string_view name, const Action& action) {
  try {
    return action();
  } catch (const InputError& error) {
    throw InputError(fmt::format("cannot get the model {}: {}", name, error.what()));
  } catch (const std::runtime_error& error) {
    throw Error(fmt::format("cannot get the model {}: {}", name, error.what()));
  }
}

}  // namespace

bool is_hub_name(std::string_view name) { return parse(name).has_value(); }

fs::path resolve_hub_model(std::string_view name, const HubSettings& settings,
                           const std::function<void(const fs::path&)>& inspect) {
  const auto parsed = parse(name);
  if (!parsed) throw InputError(fmt::format("{:?} is no model's name, expected owner/name[@revision]", name));
  const std::string id = parsed->owner + "/" + parsed->model;
  CachedModel model = getting(name, [&] { return CachedModel(*parsed, settings); });
  const bool is_whole = getting(name, [&] { return describe_model(model, id, settings); });
  if (inspect) inspect(model.snapshot());
  if (!is_whole) getting(name, [&] { model.fetch_rest(RemoteModel(id, settings, tries)); });
  return model.snapshot();
}

fs::path resolve_hub_settings(std::string_view name, const HubSettings& settings) {
  const auto parsed = parse(name);
  if (!parsed) throw InputError(fmt::format("{:?} is no model's name, expected owner/name[@revision]", name));
  return getting(name, [&] {
    CachedModel model(*parsed, settings);
    describe_model(model, parsed->owner + "/" + parsed->model, settings);
    return model.snapshot();
  });
}

}  // namespace troupe::detail
