#include "troupe/data/detail/chat/preparation.hpp"

#include <fmt/format.h>

#include "troupe/core/detail/keys.hpp"
#include "troupe/data/detail/chat/keys.hpp"
#include "troupe/data/detail/chat/prompts.hpp"
#include "troupe/data/detail/tokenizer/rules.hpp"

namespace troupe::detail {
namespace {

constexpr int chat_preparation_format = 1;

/// By ChatKind.
constexpr std::array<std::string_view, 3> chat_kind_names{"chat", "preferences", "prompts"};

}  // namespace

ChatPreparation::ChatPreparation(ChatKind kind, ChatFormat format, const RowOptions& rows, std::string encoding)
    : kind_(kind),
      format_(std::move(format)),
      rows_(rows),
      encoding_(std::move(encoding)),
      signature_{.input = {DType::i32, {PackedRow::fields, rows.context}},
                 .vocabulary = format_.tokenizer().size(),
                 .most_targets = rows.most_targets} {}

std::shared_ptr<const data::Dataset> ChatPreparation::labelled(const std::filesystem::path& path) const {
  if (kind_ == ChatKind::prompts)
    return std::make_shared<Prompts>(Prompts::read(ChatCorpus::files_at(path, encoding_), format_));
  const ChatCorpus chats(ChatCorpus::files_at(path, encoding_), kind_, format_);
  return ChatRows::of(chats, chats.trainable, rows_, chats.notes);
}

data::Questions ChatPreparation::unlabelled(const std::filesystem::path& /*path*/) const {
  throw InputError("a language model has no answer for each row; `troupe chat` and `troupe generate` have it answer");
}

std::string ChatPreparation::summary() const {
  const std::int32_t end = format_.end_of_turn();
  return fmt::format("using {}; an answer ends with {:?}",
                     format_.is_models_own() ? "the model's chat template"
                                             : "the chat template of data.template, or else Troupe's own",
                     format_.tokenizer().decode(std::span(&end, 1)));
}

std::string ChatPreparation::describe(const HostTensor& input) const {
  const auto field = [&](std::int64_t number) {
    return input.values<std::int32_t>().subspan(number * rows_.context, rows_.context);
  };
  std::size_t length = rows_.context;
  while (length > 0 && field(PackedRow::positions)[length - 1] == 0) --length;
  return fmt::format("{:?}", format_.tokenizer().decode(field(PackedRow::tokens).first(length)));
}

std::string ChatPreparation::to_json() const {
  const data::Tokenizer& tokenizer = format_.tokenizer();
  Json json{{"kind", chat_kind_names.at(static_cast<std::size_t>(kind_))},
            {"format", chat_preparation_format},
            {"context", rows_.context},
            {"pack", rows_.pack},
            {"tokenizer", tokenizer.json()},
            {"chat", format_.to_json()}};
  if (tokenizer.end_of_text()) json["end_of_text"] = rules_of(tokenizer).end_of_text_name;
  if (!encoding_.empty()) json["encoding"] = encoding_;
  return json.dump();
}

std::shared_ptr<const data::Preparation> chat_preparation(std::string_view json, std::string_view origin) {
  const Json saved = parse_json(json, origin);
  const auto* const kind =
      std::ranges::find_if(chat_kind_names, [&](std::string_view name) { return member(saved, "kind") == name; });
  if (kind == chat_kind_names.end()) throw InputError(fmt::format("{}: is not that of a chat model", origin));
  if (const Json& format = member(saved, "format"); format != chat_preparation_format) {
    throw InputError(fmt::format("{}: has the format {:.20}, and this version of Troupe reads {}", origin,
                                 format.dump(), chat_preparation_format));
  }
  const Json& context = member(saved, "context");
  const Json& pack = member(saved, "pack");
  const auto text = [&](const char* name) {
    const Json& value = member(saved, name);
    return value.is_string() ? std::optional(value.get<std::string>()) : std::nullopt;
  };
  auto tokenizer_json = text("tokenizer");
  if (!context.is_number_unsigned() || !is_size(context.get<std::int64_t>()) || !pack.is_boolean() || !tokenizer_json) {
    throw InputError(fmt::format("{}: is damaged: it lacks its context, packing or tokenizer", origin));
  }
  const auto tokenizer = data::Tokenizer::parse(std::move(*tokenizer_json), origin, text("end_of_text"));
  return std::make_shared<ChatPreparation>(static_cast<ChatKind>(kind - chat_kind_names.begin()),
                                           ChatFormat::from_json(tokenizer, member(saved, "chat"), origin),
                                           RowOptions{.context = context.get<std::int64_t>(), .pack = pack.get<bool>()},
                                           text("encoding").value_or(""));
}

const ChatFormat* chat_format_of(const data::Preparation& preparation) {
  const auto* const chat = dynamic_cast<const ChatPreparation*>(&preparation);
  return chat != nullptr ? &chat->format() : nullptr;
}

}  // namespace troupe::detail
