#include "troupe/data/text.hpp"

#include <fmt/format.h>

#include <limits>

#include "troupe/core/detail/edition.hpp"
#include "troupe/core/detail/json.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/text/keys.hpp"
#include "troupe/data/detail/text/split.hpp"
#include "troupe/data/detail/text/token_cache.hpp"
#include "troupe/data/detail/text/windows.hpp"
#include "troupe/data/detail/text_file.hpp"
#include "troupe/data/detail/tokenizer/rules.hpp"
#include "troupe/data/detail/valid_key.hpp"

namespace troupe {
namespace {

namespace fs = std::filesystem;
using data::Tokenizer;
using detail::Corpus;
using detail::Json;
using detail::member;
using detail::TokenFile;

/// In format 1 the tokenizer's post-processor is ignored. It is still written where that makes no difference.
constexpr int text_format = 2;
constexpr int longest_context = std::numeric_limits<int>::max();
constexpr const char* usual_field = "text";

/// At least two.
std::shared_ptr<const TokenFile> tokens_of(const Corpus& corpus, const Tokenizer& tokenizer) {
  auto file = detail::cached_tokens(corpus, tokenizer);
  if (file->size() < 2) {
    throw InputError(fmt::format("{}: has {} tokens, too few for text", corpus.path.string(), file->size()));
  }
  return file;
}

std::vector<std::string> notes_on_text(const Corpus& corpus, const TokenFile& file,
                                       const std::vector<std::string>& on_split = {}) {
  std::vector notes{fmt::format("{} with {}", detail::counted_noun(file.documents(), "document"),
                                detail::counted_noun(file.size(), "token"))};
  for (const auto* const more : {&corpus.notes, &file.notes(), &on_split}) {
    notes.insert(notes.end(), more->begin(), more->end());
  }
  return notes;
}

class TextPreparation final : public data::Preparation {
 public:
  TextPreparation(Tokenizer tokenizer, std::int64_t context, std::string field, std::string encoding)
      : tokenizer_(std::move(tokenizer)),
        context_(context),
        field_(std::move(field)),
        encoding_(std::move(encoding)),
        signature_{.input = {DType::i32, {context}}, .vocabulary = tokenizer_.size()} {}

  const Tokenizer* tokenizer() const override { return &tokenizer_; }

  const data::Signature& signature() const override { return signature_; }

  std::shared_ptr<const data::Dataset> labelled(const fs::path& path) const override {
    const Corpus corpus(path, field_, encoding_);
    const auto file = tokens_of(corpus, tokenizer_);
    return detail::text_windows(detail::TokenRun::whole(file), context_, context_, notes_on_text(corpus, *file));
  }

  data::Questions unlabelled(const fs::path& /*path*/) const override {
    throw InputError("a language model has no answer for each row; `troupe generate` has it continue a text");
  }

  std::string to_json() const override {
    const detail::TokenizerRules& rules = detail::rules_of(tokenizer_);
    const int format = rules.before_text.empty() && rules.after_text.empty() ? 1 : text_format;
    Json json{{"kind", "text"}, {"format", format}, {"context", context_}, {"field", field_}};
    json["tokenizer"] = rules.plain_bytes ? "bytes" : tokenizer_.json();
    if (tokenizer_.end_of_text()) json["end_of_text"] = rules.end_of_text_name;
    if (!encoding_.empty()) json["encoding"] = encoding_;
    return json.dump();
  }

 private:
  Tokenizer tokenizer_;
  std::int64_t context_;
  std::string field_;
  std::string encoding_;
  data::Signature signature_;
};

TextPreparation read_preparation(std::string_view text, std::string_view origin) {
  const Json json = detail::parse_json(text, origin);
  if (member(json, "kind") != "text") throw InputError(fmt::format("{}: is not that of a language model", origin));
  const Json& format = member(json, "format");
  if (format != 1 && format != text_format) {
    throw InputError(fmt::format("{}: has the format {:.20}, and this version of Troupe reads 1 and {}", origin,
                                 format.dump(), text_format));
  }
  const Json& context = member(json, "context");
  const Json& field = member(json, "field");
  const Json& tokenizer = member(json, "tokenizer");
  const Json& end = member(json, "end_of_text");
  const Json& encoding = member(json, "encoding");
  if (!context.is_number_unsigned() || context < 1 || context > longest_context || !field.is_string() ||
      !tokenizer.is_string() || !(end.is_null() || end.is_string())) {
    throw InputError(fmt::format("{}: is damaged: it lacks its context, field or tokenizer", origin));
  }
  const auto end_of_text = end.is_string() ? std::optional(end.get<std::string>()) : std::nullopt;
  const auto rules = [&] {
    const auto& file = tokenizer.get_ref<const std::string&>();
    return detail::read_tokenizer(detail::parse_json(file, origin), file, origin, end_of_text, format != 1);
  };
  return {tokenizer == "bytes" ? Tokenizer() : detail::tokenizer_with(rules()), context.get<std::int64_t>(),
          field.get<std::string>(), encoding.is_string() ? encoding.get<std::string>() : std::string()};
}

void check(const data::TextOptions& options) {
  if (options.context < 1 || options.context > longest_context) {
    throw InputError(fmt::format("text data: context is {}, expected 1 to {}", options.context, longest_context));
  }
  if (options.stride && (*options.stride < 1 || *options.stride > options.context)) {
    throw InputError(fmt::format("text data: stride is {}, expected 1 to {}", *options.stride, options.context));
  }
  if (const auto* const fraction = std::get_if<double>(&options.valid); fraction && !(*fraction > 0 && *fraction < 1)) {
    throw InputError(fmt::format("the fraction to hold out is {}, expected more than 0 and less than 1", *fraction));
  }
}

}  // namespace

data::Splits data::text(const TextOptions& options) {
  check(options);
  const std::int64_t context = options.context;
  Corpus corpus(options.path, options.field.value_or(usual_field), options.encoding);
  std::optional<Corpus> other;
  if (const auto* const path = std::get_if<fs::path>(&options.valid)) {
    other.emplace(*path, corpus.field, corpus.encoding);
    if (!detail::is_first_edition()) corpus.leave_out(*other);
  }
  if (options.field && !corpus.has_json() && !(other && other->has_json())) {
    throw InputError(fmt::format("{}: has no field {:?}, since it is neither JSON Lines nor a JSON array",
                                 options.path.string(), *options.field));
  }

  const auto other_file = other ? tokens_of(*other, options.tokenizer) : nullptr;
  const auto file = tokens_of(corpus, options.tokenizer);
  const auto* const fraction = std::get_if<double>(&options.valid);
  detail::TextSplit split{detail::TokenRun::whole(file), detail::TokenRun(file)};
  if (other) split = detail::split_text(file, other_file);
  if (fraction != nullptr) split = detail::split_text(file, *fraction);
  if (split.train.size() <= context) {
    throw InputError(fmt::format("{}: has {} tokens to train on, but a context of {} takes at least {}",
                                 options.path.string(), split.train.size(), context, context + 1));
  }

  const auto stride = detail::is_first_edition() ? std::optional(options.stride.value_or(context)) : options.stride;
  Splits splits{
      .train = detail::text_windows(std::move(split.train), context, stride, notes_on_text(corpus, *file, split.notes)),
      .classes = options.tokenizer.size(),
      .preparation = std::make_shared<TextPreparation>(options.tokenizer, context, corpus.field, corpus.encoding)};
  if (split.valid.size() > 0) {
    splits.valid = detail::text_windows(std::move(split.valid), context, context,
                                        other ? notes_on_text(*other, *other_file) : std::vector<std::string>());
  }
  return splits;
}

// The default is not entered in the job: it lies with the model, at another path on each machine.
Tokenizer detail::read_tokenizer_key(const Config& config, const std::optional<Tokenizer>& fallback) {
  constexpr std::string_view key = "data.tokenizer";
  if (fallback && !config.find<std::string>(key)) return *fallback;
  if (config.get<std::string>(key, "bytes") == "bytes") return {};
  const fs::path path = config.path(key);
  std::error_code absent;
  config.require(fs::exists(path, absent), key, "\"bytes\", or the path of a tokenizer.json");
  return Tokenizer::load(path);
}

data::Splits detail::read_text(const Config& config, std::int64_t context, const std::optional<Tokenizer>& tokenizer) {
  if (is_first_edition()) config.get<std::int64_t>("data.stride", config.holds<double>("train.steps") ? 1 : context);
  const auto stride = config.find<std::int64_t>("data.stride");
  config.require(!stride || (*stride >= 1 && *stride <= context), "data.stride",
                 fmt::format("1 to the context, {}", context));
  data::TextOptions options{.path = config.path("data.path"),
                            .context = context,
                            .tokenizer = read_tokenizer_key(config, tokenizer),
                            .field = config.find<std::string>("data.text"),
                            .stride = stride,
                            .encoding = read_encoding_key(config)};
  read_valid(config, "a path", options.valid);
  return data::text(options);
}

std::shared_ptr<const data::Preparation> detail::text_preparation(std::string_view json, std::string_view origin) {
  return std::make_shared<TextPreparation>(read_preparation(json, origin));
}

}  // namespace troupe
