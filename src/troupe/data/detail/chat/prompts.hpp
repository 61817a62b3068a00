#pragma once

#include "troupe/data/dataset.hpp"
#include "troupe/data/detail/text/corpus.hpp"

namespace troupe::detail {

class ChatFormat;

struct Prompt {
  std::vector<std::int32_t> tokens;  ///< Up to where the assistant begins to answer.
  std::string expected;
  std::string record;  ///< As JSON.
  std::string place;   ///< As in "train.jsonl:12".
  std::uint64_t content = 0;
};

/// Prompts for a model to answer. A sample is a prompt's tokens, filled up with -1.
class Prompts final : public data::Dataset {
 public:
  Prompts(std::vector<Prompt> all, std::vector<std::string> notes);

  /// Throws one InputError for the faults of a file, with their lines.
  static Prompts read(const Corpus& corpus, const ChatFormat& format);

  std::span<const Prompt> all() const { return all_; }
  std::int64_t longest() const { return longest_; }

  std::int64_t size() const override { return std::ssize(all_); }
  data::Sample sample(std::int64_t index) const override;
  std::uint64_t fingerprint() const override;
  std::optional<data::Identity> identity(std::int64_t index) const override { return {{all_[index].content}}; }
  std::vector<std::string> notes() const override { return notes_; }

 private:
  std::vector<Prompt> all_;
  std::vector<std::string> notes_;
  std::int64_t longest_ = 0;
};

}  // namespace troupe::detail
