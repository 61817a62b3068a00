#include "troupe/data/detail/text/token_cache.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <cstdlib>
#include <future>

#include "troupe/core/detail/edition.hpp"
#include "troupe/core/detail/hash.hpp"
#include "troupe/core/detail/partial_file.hpp"
#include "troupe/core/detail/topology.hpp"
#include "troupe/core/device.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/digest.hpp"
#include "troupe/data/detail/text/token_writer.hpp"
#include "troupe/data/detail/text_file.hpp"
#include "troupe/data/detail/tokenizer/characters.hpp"
#include "troupe/data/detail/tokenizer/rules.hpp"

namespace troupe::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::days kept_unused{30};

/// Tokens are the user's text.
constexpr fs::perms owner_only = fs::perms::owner_read | fs::perms::owner_write;

bool is_small_corpus(const Corpus& corpus) { return corpus.bytes() <= TokenFile::small; }

std::uint64_t rules_key(const Corpus& corpus, const data::Tokenizer& tokenizer) {
  const TokenizerRules& rules = rules_of(tokenizer);
  std::uint64_t key = content_digest(std::as_bytes(std::span(rules.json)), TokenFile::format);
  key = derive(key, fmt::format("{} {} {} {:?} {:?} {} {}", rules.end_of_text.value_or(-1), rules.before_text.size(),
                                rules.after_text.size(), corpus.field, corpus.encoding, is_first_edition(),
                                tokenizing::unicode_versions()));
  return key;
}

/// Of all that the tokens follow from. A large corpus is known by its files' paths, sizes and times.
std::uint64_t cache_key(const Corpus& corpus, std::uint64_t key) {
  const bool by_content = is_small_corpus(corpus);
  for (const fs::path& file : corpus.files) {
    key = derive(key, extension_of(file));
    if (by_content) {
      const MappedFile mapped(file, MappedFile::Access::whole);
      scan_mapped(mapped.bytes(), TokenFile::block, [&](auto block) { key = content_digest(block, key); });
    } else {
      std::error_code ignored;  // Reading reports it.
      key = derive(key, fmt::format("{:?} {} {}", fs::canonical(file, ignored).string(), fs::file_size(file, ignored),
                                    fs::last_write_time(file, ignored).time_since_epoch().count()));
    }
  }
  return key;
}

/// Makes the folder and all in it the owner's alone. Returns whether entries may be written there.
bool claim_cache(const fs::path& folder) {
  std::error_code ignored;
  fs::create_directories(folder, ignored);
  struct stat status{};
  if (::stat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode)) return false;
  if ((status.st_mode & 077) != 0 && ::chmod(folder.c_str(), status.st_mode & 0700) != 0) return false;
  for (fs::directory_iterator entry(folder, ignored); entry != fs::directory_iterator(); entry.increment(ignored)) {
    const fs::file_status own = entry->symlink_status(ignored);
    if (fs::is_regular_file(own) && own.permissions() != owner_only)
      fs::permissions(entry->path(), owner_only, ignored);
  }
  return ::access(folder.c_str(), W_OK | X_OK) == 0;
}

void remove_unused(const fs::path& folder) {
  std::error_code ignored;
  for (fs::directory_iterator entry(folder, ignored); entry != fs::directory_iterator(); entry.increment(ignored)) {
    if (entry->last_write_time(ignored) < fs::file_time_type::clock::now() - kept_unused && !ignored) {
      fs::remove(entry->path(), ignored);
    }
  }
}

/// It is private from its first moment, so that nobody can open it early and read on.
fs::path make_temporary_file() {
  std::string name = fs::temp_directory_path() / "troupe-tokens-XXXXXX";
  if (const Descriptor made(::mkostemp(name.data(), O_CLOEXEC)); !made.is_open()) {
    throw Error(fmt::format("{}: cannot be written: {}", name, std::generic_category().message(errno)));
  }
  return name;
}

}  // namespace

void open_cached(const Corpus& corpus, const CacheEntry& entry) {
  const std::uint64_t key = cache_key(corpus, entry.rules);
  const fs::path folder = cache_home() / "troupe" / "tokens";
  const fs::path file = folder / fmt::format("{:016x}.tokens", key);
  const auto tokenize = [&](PartialFile& partial) {
    if (!is_small_corpus(corpus)) {
      fmt::println(stderr, "tokenising {} into {}", corpus.path.string(), partial.path().parent_path().string());
    }
    partial.clear();
    // The machine's other workers wait for this one, so it may have their cores too.
    std::async(std::launch::async, [&] {
      unpin();
      entry.write(partial);
    }).get();
    if (cache_key(corpus, entry.rules) != key) {
      throw InputError(fmt::format("{}: has changed while it was read", corpus.path.string()));
    }
  };

  const bool can_write = claim_cache(folder);
  ::utimensat(AT_FDCWD, file.c_str(), nullptr, 0);  // Its time tells when it was last used.
  std::error_code ignored;
  if (fs::exists(file, ignored)) {
    try {
      return entry.open(file);
    } catch (const InputError&) {
      fs::remove(file, ignored);
    }
  }
  if (!can_write) {
    PartialFile partial(fs::temp_directory_path() / file.filename(), make_temporary_file());
    tokenize(partial);
    return entry.open(partial.path());  // The mapping outlives the name.
  }
  remove_unused(folder);
  const fs::path lock = fs::path(file).replace_extension("lock");
  make_once(file, lock, [&](PartialFile& partial) {
    for (const fs::path& made : {lock, partial.path()}) fs::permissions(made, owner_only, ignored);
    tokenize(partial);
  });
  entry.open(file);
}

std::shared_ptr<const TokenFile> cached_tokens(const Corpus& corpus, const data::Tokenizer& tokenizer) {
  std::shared_ptr<const TokenFile> tokens;
  open_cached(corpus,
              {.rules = rules_key(corpus, tokenizer),
               .write = [&](PartialFile& partial) { write_tokens(corpus, tokenizer, allowed_cores(), partial); },
               .open = [&](const fs::path& file) { tokens = std::make_shared<TokenFile>(file); }});
  return tokens;
}

}  // namespace troupe::detail
