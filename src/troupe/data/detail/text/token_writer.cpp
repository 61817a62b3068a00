#include "troupe/data/detail/text/token_writer.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <future>
#include <utility>

#include "troupe/core/error.hpp"
#include "troupe/data/detail/digest.hpp"
#include "troupe/data/detail/text/token_file.hpp"
#include "troupe/data/detail/tokenizer/encoder.hpp"

namespace troupe::detail {
namespace {

using tokenizing::Encoder;
using tokenizing::Start;

constexpr std::size_t text_for_one_turn = 1 << 20;
constexpr std::size_t longest_uncut = 16 << 20;

/// Documents one after another. The first may have begun earlier, and what follows the last end goes on later.
template <class Content>
struct Passage {
  Content content;
  std::vector<std::size_t> ends;
};

Passage<Encoder::Tokens> encode_passage(Encoder& encoder, const Passage<std::string>& text, Start start) {
  Passage<Encoder::Tokens> tokens;
  std::size_t begin = 0;
  const auto encode_up_to = [&](std::size_t end) {
    const std::string_view document = std::string_view(text.content).substr(begin, end - begin);
    const Encoder::Tokens made = encoder.encode(document, std::exchange(start, Start::of_text));
    tokens.content.insert(tokens.content.end(), made.begin(), made.end());
    begin = end;
  };
  for (const std::size_t end : text.ends) {
    encode_up_to(end);
    tokens.ends.push_back(tokens.content.size());
  }
  encode_up_to(text.content.size());
  return tokens;
}

/// Nothing, where the post-processor's tokens already do the job.
Encoder::Tokens separator_of(const data::Tokenizer& tokenizer) {
  const TokenizerRules& rules = rules_of(tokenizer);
  if (!rules.end_of_text) {
    return rules.before_text.empty() && rules.after_text.empty() ? tokenizer.encode("\n\n") : Encoder::Tokens();
  }
  const auto has_it = [&](const Encoder::Tokens& tokens) { return std::ranges::count(tokens, *rules.end_of_text) > 0; };
  return has_it(rules.before_text) || has_it(rules.after_text) ? Encoder::Tokens()
                                                               : Encoder::Tokens{*rules.end_of_text};
}

/// The digest of a document's words, which is the same whatever white space stands around them.
class WordsDigest {
 public:
  WordsDigest() { XXH3_64bits_reset(hash_.get()); }

  void add(std::string_view piece) {
    std::array<char, 2048> words;
    for (std::size_t at = 0; at < piece.size(); at += words.size() / 2) {
      std::size_t size = 0;
      bool in_word = in_word_;
      for (const char letter : piece.substr(at, words.size() / 2)) {
        const bool is_space = static_cast<unsigned char>(letter) <= ' ';
        words[size] = ' ';  // One before each word. Both are written, and then counted or not, which spares branches.
        size += !is_space && !in_word ? 1 : 0;
        words[size] = letter;
        size += is_space ? 0 : 1;
        in_word = !is_space;
      }
      in_word_ = in_word;
      XXH3_64bits_update(hash_.get(), words.data(), size);
    }
  }

  /// Also begins the next document.
  std::uint64_t finish() {
    const std::uint64_t digest = XXH3_64bits_digest(hash_.get());
    XXH3_64bits_reset(hash_.get());
    in_word_ = false;
    return digest;
  }

 private:
  std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> hash_{XXH3_createState(), XXH3_freeState};
  bool in_word_ = false;
};

/// Lays the tokens of documents out in the file.
class TokenLayout {
 public:
  TokenLayout(const data::Tokenizer& tokenizer, PartialFile& partial)
      : rules_(rules_of(tokenizer)), separator_(separator_of(tokenizer)), partial_(partial) {
    trailer_.separator = separator_.size();
    trailer_.width = tokenizer.size() <= 1 << 8 ? 1 : tokenizer.size() <= 1 << 16 ? 2 : 4;
  }

  /// Of the next document. It comes before the last of that one's tokens.
  void add_digest(std::uint64_t digest) { digests_.push_back(digest); }

  void add(const Passage<Encoder::Tokens>& passage) {
    const std::span tokens(passage.content);
    std::size_t begin = 0;
    for (const std::size_t end : passage.ends) {
      extend_document(tokens.subspan(begin, end - begin));
      end_document();
      begin = end;
    }
    if (begin < tokens.size()) extend_document(tokens.subspan(begin));
  }

  void finish(const std::vector<std::string>& notes) {
    flush();
    for (const std::string& note : notes) index_.back() += note + "\n";
    XXH3_64bits_reset_withSeed(hash_.get(), trailer_.separator);
    for (const std::string& block : index_) {
      XXH3_64bits_update(hash_.get(), block.data(), block.size());
      partial_.append(std::as_bytes(std::span(block)));
    }
    trailer_.check = XXH3_64bits_digest(hash_.get());
    partial_.append(std::as_bytes(std::span(&trailer_, 1)));
  }

 private:
  void extend_document(std::span<const std::int32_t> tokens) {
    if (!std::exchange(in_document_, true)) {
      if (trailer_.documents > 0) write(separator_);
      write(rules_.before_text);
    }
    write(tokens);
  }

  void end_document() {
    write(rules_.after_text);
    const TokenFile::IndexEntry entry{static_cast<std::int64_t>(trailer_.count), digests_.front()};
    digests_.pop_front();
    if (index_.back().size() == TokenFile::block) index_.emplace_back().reserve(TokenFile::block);
    index_.back().append(reinterpret_cast<const char*>(&entry), sizeof entry);
    ++trailer_.documents;
    in_document_ = false;
  }

  void write(std::span<const std::int32_t> tokens) {
    trailer_.count += tokens.size();
    for (const std::size_t width = trailer_.width; !tokens.empty();) {
      const std::size_t count = std::min(tokens.size(), (TokenFile::block - filled_) / width);
      std::byte* const out = &bytes_[filled_];
      // The next token overwrites what is beyond the width.
      for (std::size_t i = 0; i < count; ++i) std::memcpy(out + (i * width), &tokens[i], sizeof(std::int32_t));
      tokens = tokens.subspan(count);
      filled_ += count * width;
      if (filled_ == TokenFile::block) flush();
    }
  }

  void flush() {
    const auto full = std::span(bytes_).first(std::exchange(filled_, 0));
    if (!full.empty()) trailer_.digest = digest(trailer_.digest, full);
    partial_.append(full);
  }

  const TokenizerRules& rules_;
  Encoder::Tokens separator_;
  PartialFile& partial_;
  TokenFile::Trailer trailer_;
  std::vector<std::string> index_{
      std::string()};  ///< In blocks, since one that grew would be held twice while it is copied.
  std::deque<std::uint64_t> digests_;
  bool in_document_ = false;
  std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> hash_{XXH3_createState(), XXH3_freeState};
  std::vector<std::byte> bytes_ = std::vector<std::byte>(TokenFile::block + sizeof(std::int32_t));
  std::size_t filled_ = 0;
};

/// Cuts text where that changes no token, has the passages encoded side by side, and hands them on in their order.
class EncoderPool {
 public:
  EncoderPool(const TokenizerRules& rules, int threads, TokenLayout& layout) : layout_(layout), cutter_(rules) {
    for (int i = 0; i < threads; ++i) encoders_.emplace_back(rules);
  }

  void add(std::string_view piece, const std::filesystem::path& file) {
    for (std::size_t at = 0; at < piece.size(); at += text_for_one_turn) {
      text_.content += piece.substr(at, text_for_one_turn);
      if (text_.content.size() < text_for_one_turn) continue;
      const std::size_t begin = text_.ends.empty() ? 0 : text_.ends.back();
      const std::size_t cut = begin + cutter_.last_cut(std::string_view(text_.content).substr(begin));
      if (cut > 0 || !text_.ends.empty()) hand_out(cut);
      if (text_.content.size() > longest_uncut) {
        throw InputError(fmt::format("{}: runs on for more than the limit of {} bytes with no end of a word",
                                     file.string(), longest_uncut));
      }
    }
  }

  void end_document() { text_.ends.push_back(text_.content.size()); }

  void finish() {
    hand_out(text_.content.size());
    while (!pending_.empty()) collect();
  }

 private:
  void hand_out(std::size_t length) {
    if (pending_.size() == encoders_.size()) collect();  // That frees the encoder whose turn it is.
    const bool ends_with_document = !text_.ends.empty() && text_.ends.back() == length;
    const Start start = std::exchange(start_, ends_with_document ? Start::of_text : Start::continued);
    Passage<std::string> passage{text_.content.substr(0, length), std::exchange(text_.ends, {})};
    text_.content.erase(0, length);
    Encoder& encoder = encoders_[turns_++ % encoders_.size()];
    pending_.push_back(std::async(std::launch::async, encode_passage, std::ref(encoder), std::move(passage), start));
  }

  void collect() {
    layout_.add(pending_.front().get());
    pending_.pop_front();
  }

  TokenLayout& layout_;
  Passage<std::string> text_;
  Start start_ = Start::of_text;  ///< Of `text_`.
  Encoder cutter_;
  std::size_t turns_ = 0;
  std::deque<Encoder> encoders_;
  std::deque<std::future<Passage<Encoder::Tokens>>> pending_;  ///< Last, so that it waits before the encoders go.
};

}  // namespace

void write_tokens(const Corpus& corpus, const data::Tokenizer& tokenizer, int threads, PartialFile& partial) {
  TokenLayout layout(tokenizer, partial);
  EncoderPool pool(rules_of(tokenizer), threads, layout);
  WordsDigest digest;
  const std::vector<std::string> notes = corpus.read(
      [&](std::string_view piece, const std::filesystem::path& file) {
        digest.add(piece);
        pool.add(piece, file);
      },
      [&] {
        layout.add_digest(digest.finish());
        pool.end_document();
      });
  pool.finish();
  layout.finish(notes);
}

}  // namespace troupe::detail
