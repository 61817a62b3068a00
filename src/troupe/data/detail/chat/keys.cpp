#include "troupe/data/detail/chat/keys.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "troupe/core/detail/keys.hpp"
#include "troupe/data/detail/chat/preparation.hpp"
#include "troupe/data/detail/chat/prompts.hpp"
#include "troupe/data/detail/split.hpp"
#include "troupe/data/detail/text_file.hpp"
#include "troupe/data/detail/valid_key.hpp"

namespace troupe::detail {
namespace {

constexpr std::int64_t longest_default_row = 4096;

constexpr std::int64_t few_conversations = 200;

std::int64_t read_row_length(const Config& config, std::int64_t fallback, std::int64_t longest) {
  const std::int64_t context = read_size(config, "data.context", std::min({fallback, longest, longest_default_row}));
  config.require(context <= longest, "data.context", fmt::format("at most model.context, which is {}", longest));
  return context;
}

/// Attention costs more in a longer row, and packing wastes more of a shorter one.
std::int64_t row_length_for(const ChatCorpus& chats, bool pack, std::int64_t most) {
  constexpr std::int64_t shortest_packed = 512;
  constexpr std::int64_t step = 64;
  std::int64_t longest = 0;
  std::int64_t total = 0;
  for (const std::int64_t number : chats.trainable) {
    const std::int64_t length = ChatRows::length_within(chats, number, most);
    longest = std::max(longest, length);
    total += length;
  }
  if (longest == 0) return most;
  const std::int64_t needed = pack ? std::max(longest, std::min(total, shortest_packed)) : longest;
  return (needed + step - 1) / step * step;
}

ChatFormat read_template_key(const Config& config, const ChatFormat& format) {
  if (!config.find<std::string>("data.template")) return format;
  const std::filesystem::path file = config.path("data.template");
  std::error_code absent;
  config.require(std::filesystem::exists(file, absent), "data.template", "the path of a Jinja file");
  return format.with_template(read_text_file(file, 1 << 20).text, file.string());
}

std::vector<data::Identity> identities_in(const ChatCorpus& chats) {
  std::vector<data::Identity> identities(chats.trainable.size());
  std::ranges::transform(chats.trainable, identities.begin(),
                         [&](std::int64_t number) { return data::Identity{chats.tokens->record(number).content}; });
  return identities;
}

Split hold_out_identities(const std::vector<data::Identity>& identities, double fraction, const Corpus& corpus) {
  if (std::ranges::count(identities, identities[0].content, &data::Identity::content) == std::ssize(identities)) {
    throw InputError(
        fmt::format("{}: nothing can be held out, since it has only one prompt before its last answers; check the "
                    "roles, or unset data.valid",
                    corpus.path.string()));
  }
  return split_by_class(identities, fraction);
}

std::vector<std::int64_t> selected_records(const ChatCorpus& chats, const Selection& selection) {
  std::vector<std::int64_t> records(selection.size());
  for (std::int64_t i = 0; i < selection.size(); ++i) records[i] = chats.trainable[selection[i]];
  std::ranges::sort(records);
  return records;
}

data::Splits read_rows_of_kind(const Config& config, ChatKind kind, const ChatFormat& given, std::int64_t longest) {
  const ChatFormat format = read_template_key(config, given);
  const std::string encoding = read_encoding_key(config);
  const bool pack = config.get("data.pack", true);
  if (config.find<std::int64_t>("data.context")) read_row_length(config, longest, longest);  // Before the long work.
  std::variant<std::monostate, double, std::filesystem::path> valid_key;
  read_valid(config, "a path", valid_key);

  Corpus files = ChatCorpus::files_at(config.path("data.path"), encoding);
  std::optional<ChatCorpus> apart;
  if (const auto* const path = std::get_if<std::filesystem::path>(&valid_key)) {
    Corpus valid_files = ChatCorpus::files_at(*path, encoding);
    files.leave_out(valid_files);
    apart.emplace(std::move(valid_files), kind, format);
  }
  const ChatCorpus chats(std::move(files), kind, format);
  const std::int64_t most = std::min(longest, longest_default_row);
  const std::int64_t needed =
      std::max(row_length_for(chats, pack, most), apart ? row_length_for(*apart, pack, most) : 0);
  RowOptions options{.context = read_row_length(config, needed, longest), .pack = pack};

  std::optional<Split> split;
  if (apart) split = split_without_copies(identities_in(chats), identities_in(*apart));
  if (const auto* const fraction = std::get_if<double>(&valid_key))
    split = hold_out_identities(identities_in(chats), *fraction, chats.corpus);
  std::vector<std::string> notes = chats.notes;
  if (split) notes.insert(notes.end(), split->notes.begin(), split->notes.end());
  if (pack && std::ssize(chats.trainable) < few_conversations) {
    notes.emplace_back(
        "a sample is a packed row, so this little data makes few steps; for more, set data.pack = false "
        "or raise train.epochs");
  }
  const auto train =
      ChatRows::of(chats, split ? selected_records(chats, split->train) : chats.trainable, options, notes);
  const auto valid = apart   ? ChatRows::of(*apart, apart->trainable, options, apart->notes)
                     : split ? ChatRows::of(chats, selected_records(chats, split->valid), options)
                             : nullptr;

  options.most_targets = std::max(train->most_targets(), valid ? valid->most_targets() : 0);
  return {.train = train,
          .valid = valid,
          .classes = format.tokenizer().size(),
          .preparation = std::make_shared<ChatPreparation>(kind, format, options, encoding)};
}

}  // namespace

data::Splits read_chat(const Config& config, const ChatFormat& format, std::int64_t longest) {
  return read_rows_of_kind(config, ChatKind::chat, format, longest);
}

data::Splits read_preferences(const Config& config, const ChatFormat& format, std::int64_t longest) {
  return read_rows_of_kind(config, ChatKind::preferences, format, longest);
}

data::Splits read_prompts(const Config& config, const ChatFormat& format) {
  const ChatFormat used = read_template_key(config, format);
  const std::string encoding = read_encoding_key(config);
  std::variant<std::monostate, double, std::filesystem::path> valid_key;
  read_valid(config, "a path", valid_key);
  Corpus files = ChatCorpus::files_at(config.path("data.path"), encoding);
  std::shared_ptr<const Prompts> valid;
  if (const auto* const path = std::get_if<std::filesystem::path>(&valid_key)) {
    const Corpus valid_files = ChatCorpus::files_at(*path, encoding);
    files.leave_out(valid_files);
    valid = std::make_shared<Prompts>(Prompts::read(valid_files, used));
  }
  auto train = std::make_shared<const Prompts>(Prompts::read(files, used));

  if (const auto* const fraction = std::get_if<double>(&valid_key); fraction != nullptr || valid) {
    const Split split = valid ? split_without_copies(identities_of(*train), identities_of(*valid))
                              : hold_out_identities(identities_of(*train), *fraction, files);
    const auto selected = [whole = train](const Selection& selection, std::vector<std::string> notes) {
      std::vector<Prompt> some(selection.size());
      for (std::int64_t i = 0; i < selection.size(); ++i) some[i] = whole->all()[selection[i]];
      return std::make_shared<Prompts>(std::move(some), std::move(notes));
    };
    std::vector<std::string> notes = train->notes();
    notes.insert(notes.end(), split.notes.begin(), split.notes.end());
    if (!valid) valid = selected(split.valid, {});
    train = selected(split.train, std::move(notes));
  }
  const RowOptions rows{.context = train->longest(), .pack = false};
  return {train, valid, used.tokenizer().size(),
          std::make_shared<ChatPreparation>(ChatKind::prompts, used, rows, encoding)};
}

data::Splits planned_chat(const Config& config, std::int64_t longest, std::int64_t vocabulary) {
  return {.train = blank_rows(read_row_length(config, longest, longest)), .classes = vocabulary};
}

}  // namespace troupe::detail
