#include "troupe/data/detail/chat/prompts.hpp"

#include <fmt/format.h>

#include "troupe/core/detail/hash.hpp"
#include "troupe/core/detail/thread_pool.hpp"
#include "troupe/core/device.hpp"
#include "troupe/data/detail/chat/chat_format.hpp"
#include "troupe/data/detail/chat/forms.hpp"
#include "troupe/data/detail/chat/messages.hpp"
#include "troupe/data/detail/digest.hpp"
#include "troupe/data/detail/parquet/parquet_file.hpp"
#include "troupe/data/detail/tables/faults.hpp"

namespace troupe::detail {

Prompts::Prompts(std::vector<Prompt> all, std::vector<std::string> notes)
    : all_(std::move(all)), notes_(std::move(notes)) {
  for (const Prompt& prompt : all_) longest_ = std::max(longest_, std::ssize(prompt.tokens));
}

Prompts Prompts::read(const Corpus& corpus, const ChatFormat& format) {
  std::vector<Prompt> all;
  std::vector<std::string> notes = corpus.notes;
  ThreadPool pool(allowed_cores());
  for (const std::filesystem::path& file : corpus.files) {
    std::vector<ChatRecord> records;
    const auto take = [&](ChatRecord record) { records.push_back(std::move(record)); };
    for (std::string& note : read_chat_records(file, ChatKind::prompts, corpus.encoding, take)) {
      if (std::ranges::count(notes, note) == 0) notes.push_back(std::move(note));
    }
    const std::size_t first = all.size();
    all.resize(first + records.size());
    std::vector<std::string> causes(records.size());
    pool.for_each(std::ssize(records), [&](std::int64_t i) {
      try {
        auto [conversation, expected] = question_in(records[i]);
        std::vector<std::int32_t> tokens = format.prompt_tokens(conversation);
        if (tokens.empty()) throw InputError("the chat template makes no tokens of it");
        conversation.messages.push_back(plain_message("assistant", ""));
        all[first + i] = {std::move(tokens), std::move(expected), std::move(records[i].json),
                          fmt::format("{}:{}", file.string(), records[i].line),
                          digest_of_question(conversation.messages)};
      } catch (const InputError& error) {
        causes[i] = error.what();
      }
    });
    csv::Faults faults(file.string(), is_parquet(file) ? csv::Places::rows : csv::Places::lines);
    for (std::size_t i = 0; i < records.size(); ++i) {
      if (!causes[i].empty()) faults.add(static_cast<std::uint32_t>(records[i].line), std::move(causes[i]));
    }
    if (faults.count() > 0) faults.refuse();
  }
  if (all.empty()) throw InputError(fmt::format("{}: has no prompts", corpus.path.string()));
  return {std::move(all), std::move(notes)};
}

data::Sample Prompts::sample(std::int64_t index) const {
  std::vector<std::int32_t> tokens = all_.at(index).tokens;
  tokens.resize(longest_, -1);
  return {HostTensor(tokens, {longest_}), HostTensor(std::int32_t{0})};
}

std::uint64_t Prompts::fingerprint() const {
  std::uint64_t key = 0;
  for (const Prompt& prompt : all_)
    key = derive(content_digest(std::as_bytes(std::span(prompt.tokens)), key), prompt.expected);
  return key;
}

}  // namespace troupe::detail
