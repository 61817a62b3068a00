#include "troupe/data/detail/chat/chat_corpus.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "troupe/core/detail/hash.hpp"
#include "troupe/core/detail/thread_pool.hpp"
#include "troupe/core/device.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/digest.hpp"
#include "troupe/data/detail/parquet/parquet_file.hpp"
#include "troupe/data/detail/tables/faults.hpp"
#include "troupe/data/detail/text/token_cache.hpp"
#include "troupe/data/detail/tokenizer/characters.hpp"

namespace troupe::detail {
namespace {

std::uint64_t digest_of_text(std::string_view text, std::uint64_t key) {
  return content_digest(std::as_bytes(std::span(text)), key);
}

struct TokenizedRecord {
  std::vector<ChatTokens> sequences;  ///< None if there is nothing to train on.
  std::uint64_t content = 0;
  bool has_late_system_message = false;
  std::string fault;
};

TokenizedRecord tokenize_record(const ChatRecord& record, ChatKind kind, const ChatFormat& format) try {
  const std::vector<Conversation> conversations = conversations_in(record, kind);
  TokenizedRecord result{.content = digest_of_question(conversations[0].messages)};
  for (const Conversation& conversation : conversations) {
    if (conversation.messages.empty()) return {};
    auto [tokens, is_late] =
        format.training(conversation, kind == ChatKind::chat ? TrainedTurns::all : TrainedTurns::last);
    result.has_late_system_message |= is_late;
    if (!tokens.trained.empty()) tokens.trained[0] = false;  // It follows nothing.
    if (std::find(tokens.trained.begin(), tokens.trained.end(), true) == tokens.trained.end()) return {};
    result.sequences.push_back(std::move(tokens));
  }
  return result;
} catch (const InputError& error) {
  return {.fault = error.what()};
}

/// Has batches of records tokenised side by side, and writes them in their order.
class ChatTokenizer {
 public:
  ChatTokenizer(ChatKind kind, const ChatFormat& format, ChatFileWriter::Write write)
      : kind_(kind), format_(format), writer_(format.tokenizer().size(), std::move(write)) {}

  void write(const Corpus& corpus) {
    std::vector<std::string> notes;
    for (const std::filesystem::path& file : corpus.files) {
      for (std::string& note : add_file(file, corpus.encoding)) {
        if (std::ranges::count(notes, note) == 0) notes.push_back(std::move(note));
      }
      ++file_;
    }
    if (has_late_system_message_) {
      notes.emplace_back(
          "the chat template puts the system message after some answers, so they are trained without it; to avoid "
          R"(that, end a conversation at each answer, and give its earlier answers "weight": 0)");
    }
    writer_.finish(notes);
  }

 private:
  static constexpr std::size_t batch_bytes = 4 << 20;
  static constexpr std::size_t batch_records = 4096;
  static constexpr std::size_t most_faults = 100;

  std::vector<std::string> add_file(const std::filesystem::path& file, const std::string& encoding) {
    csv::Faults faults(file.string(), is_parquet(file) ? csv::Places::rows : csv::Places::lines);
    std::vector<std::string> notes = read_chat_records(file, kind_, encoding, [&](ChatRecord record) {
      bytes_ += record.json.size();
      batch_.push_back(std::move(record));
      if (bytes_ >= batch_bytes || batch_.size() == batch_records) flush(faults);
    });
    flush(faults);
    if (faults.count() > 0) faults.refuse();
    return notes;
  }

  void flush(csv::Faults& faults) {
    std::vector<TokenizedRecord> results(batch_.size());
    pool_.for_each(std::ssize(batch_),
                   [&](std::int64_t i) { results[i] = tokenize_record(batch_[i], kind_, format_); });
    for (std::size_t i = 0; i < batch_.size(); ++i) {
      const auto line = static_cast<std::uint32_t>(batch_[i].line);
      if (!results[i].fault.empty()) faults.add(line, std::move(results[i].fault));
      has_late_system_message_ |= results[i].has_late_system_message;
      writer_.add({.content = results[i].content, .file = file_, .line = line}, results[i].sequences);
    }
    if (faults.count() >= most_faults) faults.refuse();
    batch_.clear();
    bytes_ = 0;
  }

  ChatKind kind_;
  const ChatFormat& format_;
  ChatFileWriter writer_;
  ThreadPool pool_{allowed_cores()};
  std::uint32_t file_ = 0;
  std::vector<ChatRecord> batch_;
  std::size_t bytes_ = 0;
  bool has_late_system_message_ = false;
};

std::uint64_t chat_rules_key(const Corpus& corpus, ChatKind kind, const ChatFormat& format) {
  constexpr std::string_view rules = "chat 2";  // It changes whenever a conversation may get other tokens.
  const std::uint64_t key = digest_of_text(format.tokenizer().json(), derive(ChatFile::format, rules));
  return digest_of_text(fmt::format("{} {:?} {} {}", static_cast<int>(kind), corpus.encoding,
                                    tokenizing::unicode_versions(), format.to_json().dump()),
                        key);
}

std::shared_ptr<const ChatFile> chat_tokens_of(const Corpus& corpus, ChatKind kind, const ChatFormat& format) {
  const auto tokenize = [&](ChatFileWriter::Write write) {
    ChatTokenizer(kind, format, std::move(write)).write(corpus);
  };
  if (corpus.bytes() <= ChatCorpus::largest_uncached) {
    const auto bytes = std::make_shared<std::vector<std::byte>>();
    tokenize([&](std::span<const std::byte> more) { bytes->insert(bytes->end(), more.begin(), more.end()); });
    return std::make_shared<ChatFile>(*bytes, bytes, corpus.path.string());
  }
  std::shared_ptr<const ChatFile> tokens;
  const auto open = [&](const std::filesystem::path& file) {
    const auto mapped = std::make_shared<MappedFile>(file, MappedFile::Access::scattered);
    tokens = std::make_shared<ChatFile>(mapped->bytes(), mapped, file.string());
  };
  open_cached(corpus,
              {.rules = chat_rules_key(corpus, kind, format),
               .write = [&](PartialFile& partial) { tokenize(std::bind_front(&PartialFile::append, &partial)); },
               .open = open});
  return tokens;
}

}  // namespace

Corpus ChatCorpus::files_at(const std::filesystem::path& path, const std::string& encoding) {
  return {path, /*text_field=*/"", encoding, Corpus::Tables::taken};
}

ChatCorpus::ChatCorpus(Corpus listed, ChatKind kind, const ChatFormat& format)
    : corpus(std::move(listed)), kind(kind), tokens(chat_tokens_of(corpus, kind, format)), notes(corpus.notes) {
  notes.insert(notes.end(), tokens->notes().begin(), tokens->notes().end());
  std::optional<std::int64_t> first_untrained;
  for (std::int64_t number = 0; number < tokens->size(); ++number) {
    if (tokens->record(number).targets > 0) {
      trainable.push_back(number);
    } else if (!first_untrained) {
      first_untrained = number;
    }
  }
  if (tokens->size() == 0) throw InputError(fmt::format("{}: holds no {}", corpus.path.string(), noun()));
  if (trainable.empty()) {
    throw InputError(
        fmt::format("{}: has nothing to train on; a {} needs a message of the assistant that is not empty, "
                    "and whose weight is not 0",
                    corpus.path.string(), noun()));
  }
  if (!first_untrained) return;
  notes.push_back(fmt::format("with no answer to train on, and left out: {}, the first at {}",
                              counted_noun(tokens->size() - std::ssize(trainable), noun()),
                              place_of(*first_untrained)));
}

std::string ChatCorpus::place_of(std::int64_t record) const {
  const ChatFile::Record found = tokens->record(record);
  const std::filesystem::path& file = corpus.files.at(found.file);
  return fmt::format("{}:{}{}", file.filename().string(), is_parquet(file) ? " row " : "", found.line);
}

}  // namespace troupe::detail
