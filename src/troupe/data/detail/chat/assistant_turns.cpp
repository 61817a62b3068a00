#include "troupe/data/detail/chat/assistant_turns.hpp"

#include <algorithm>

#include "troupe/core/error.hpp"

namespace troupe::detail {
namespace {

/// Without a loop to follow, each turn takes two renderings.
constexpr std::size_t most_messages_to_compare = 500;

std::size_t shared_beginning(std::string_view one, std::string_view other) {
  return std::ranges::mismatch(one, other).in1 - one.begin();
}

/// `lead` is what a pass writes before the message's own text. It has only a part of the header where a prompt opens
/// the model's thoughts, and none where the pass before has written it.
std::size_t size_of_header(std::string_view lead, std::string_view header) {
  header = jinja::stripped(header, jinja::Ends::left);
  if (const std::size_t place = jinja::find_text(lead, header); place != std::string_view::npos) {
    return place + header.size();
  }
  const std::string_view rest = jinja::stripped(lead, jinja::Ends::left);
  std::size_t shared = shared_beginning(rest, header);
  if (shared < rest.size()) shared = rest.substr(0, shared).find_last_of(" \n:>]") + 1;  // Not the "<t" of "<think>".
  return shared > 0 ? lead.size() - rest.size() + shared : 0;
}

/// Whether one of `stretches`, which are in order, reaches into `part`.
bool reaches_into(const std::vector<jinja::Stretch>& stretches, jinja::Stretch part) {
  const auto found = std::ranges::upper_bound(stretches, part.begin, {}, &jinja::Stretch::end);
  return found != stretches.end() && found->begin < part.end;
}

}  // namespace

std::string assistant_header(const RenderMessages& render, std::size_t count) {
  const jinja::Rendering prompt = render(count, true);
  std::size_t begin = shared_beginning(prompt.text.view(), render(count, false).text.view());
  // Without a prompt, a template may end with another token whose name begins as the header does.
  const auto last = std::ranges::max_element(prompt.passes, {}, [](const auto& pass) { return pass.written.end; });
  if (last != prompt.passes.end() && last->mark + 1 == count) begin = std::min(begin, last->written.end);
  return std::string(prompt.text.view().substr(begin));
}

RenderedConversation::RenderedConversation(const data::Tokenizer& tokenizer, RenderMessages render, std::size_t count,
                                           bool add_generation_prompt)
    : render_(std::move(render)),
      rendering_(render_(count, add_generation_prompt)),
      first_quotes_(QuoteSource::message(count), nowhere),
      passes_(count) {
  std::vector<data::ByteRange> plain;
  for (const jinja::Quote& quote : rendering_.text.quotes()) {
    plain.push_back({quote.begin, quote.end});
    first_quotes_[quote.source] = std::min(first_quotes_[quote.source], quote.begin);
  }
  encoding_ = tokenizer.encode_with_ranges(rendering_.text.view(), plain);

  // Other loops check or count the messages, and write white space at most.
  for (const auto& [message, written] : rendering_.passes) {
    const bool has_text = has_quoted(QuoteSource::message(message)) || has_quoted(QuoteSource::calls(message));
    const bool is_longest = written.end - written.begin > passes_[message].end - passes_[message].begin;
    if (is_longest && (!has_text || own_quotes(message, written))) passes_[message] = written;
  }
}

RenderedConversation RenderedConversation::with_prompt(const data::Tokenizer& tokenizer, jinja::Rendering prompt,
                                                       std::size_t end) const {
  const auto moved = [end, size = prompt.text.size()](jinja::Stretch old) {
    return jinja::Stretch{std::max(old.begin, end) - end + size, old.end - end + size};
  };
  for (const auto& [message, written] : rendering_.passes) {
    if (written.end > end) prompt.passes.push_back({message, moved(written)});
  }
  for (const jinja::Stretch written : rendering_.generations) {
    if (written.end > end) prompt.generations.push_back(moved(written));
  }
  prompt.text += rendering_.text.slice(end);
  const auto render = [usual = render_, whole = std::move(prompt), all = passes_.size()](std::size_t count, bool asks) {
    return count == all ? whole : usual(count, asks);
  };
  return {tokenizer, render, passes_.size()};
}

/// From the first to the last.
std::optional<jinja::Stretch> RenderedConversation::own_quotes(std::size_t message, jinja::Stretch within) const {
  std::optional<jinja::Stretch> all;
  for (const jinja::Quote& quote : rendering_.text.quotes(within.begin, within.end)) {
    if (!QuoteSource::is_within(quote.source, message)) continue;
    all = {all ? all->begin : std::max(quote.begin, within.begin), std::min(quote.end, within.end)};
  }
  return all;
}

jinja::Stretch RenderedConversation::stretch_by_comparing(std::size_t message) const {
  if (passes_.size() > most_messages_to_compare) {
    throw InputError(
        fmt::format("with a chat template that does not write each message in a pass of a `for` over them, "
                    "a conversation may have at most {} messages",
                    most_messages_to_compare));
  }
  const std::string_view whole = rendering_.text.view();
  const jinja::Text prompt = message > 0 ? render_(message, true).text : jinja::Text();
  const jinja::Stretch written{prompt.size(), shared_beginning(whole, render_(message + 1, false).text.view())};
  if (!whole.starts_with(prompt.view()) || written.end < written.begin ||
      own_quotes(message, {written.end, whole.size()})) {
    throw InputError(
        fmt::format("message {}: cannot tell where the chat template puts it; have the template write each "
                    "message in a pass of `{{% for message in messages %}}`",
                    message + 1));
  }
  return written;
}

AssistantTurn RenderedConversation::turn_of(std::size_t message, std::string_view header) const {
  const bool has_pass = passes_[message].end > passes_[message].begin;
  const bool has_text = has_quoted(QuoteSource::message(message)) || has_quoted(QuoteSource::calls(message));
  if (!has_pass && !has_text && !rendering_.passes.empty()) return {};  // The template leaves it out.
  const jinja::Stretch written = has_pass ? passes_[message] : stretch_by_comparing(message);
  const auto quotes = own_quotes(message, written);
  const std::size_t lead_size = (quotes ? quotes->begin : written.end) - written.begin;
  const std::size_t begin =
      written.begin + size_of_header(rendering_.text.view().substr(written.begin, lead_size), header);
  return {begin, quotes ? quotes->end : begin, written.end};
}

std::string_view RenderedConversation::text_of(std::size_t token) const {
  const auto [begin, end] = encoding_.ranges[token];
  return rendering_.text.view().substr(begin, end - begin);
}

/// Less the white space at its end, which a header's token may have taken from the message. It has at least one byte.
jinja::Stretch RenderedConversation::core_of(std::size_t token) const {
  const auto [begin, end] = encoding_.ranges[token];
  const std::size_t size = jinja::stripped(text_of(token), jinja::Ends::right).size();
  return {begin, size > 0 ? begin + size : std::max(end, begin + 1)};
}

std::size_t RenderedConversation::token_after(std::size_t byte) const {
  std::size_t token =
      std::ranges::lower_bound(encoding_.ranges, byte, {}, &data::ByteRange::end) - encoding_.ranges.begin();
  while (token < encoding_.ranges.size() && core_of(token).end <= byte) ++token;
  return token;
}

void RenderedConversation::mark_turn(std::size_t message, std::string_view header, std::int32_t end_of_turn,
                                     std::vector<bool>& trained) const {
  const AssistantTurn turn = turn_of(message, header);
  if (turn.begin == turn.end) return;
  const std::vector<std::int32_t>& tokens = encoding_.tokens;
  const auto is_blank = [&](std::size_t token) { return jinja::stripped(text_of(token)).empty(); };

  // The end of turn may also come just after the pass. A turn that ends otherwise ends before its last white space.
  const std::size_t after_quotes = token_after(turn.quotes_end);
  std::size_t last = after_quotes;
  while (last < tokens.size() && tokens[last] != end_of_turn && (core_of(last).begin < turn.end || is_blank(last)))
    ++last;
  const bool is_ended = last < tokens.size() && tokens[last] == end_of_turn;
  while (!is_ended && last > after_quotes && is_blank(last - 1)) --last;

  const bool is_marked = reaches_into(rendering_.generations, {turn.begin, turn.end});
  const auto is_foreign = [&](const jinja::Quote& quote) { return !QuoteSource::is_within(quote.source, message); };
  for (std::size_t token = token_after(turn.begin); token < last; ++token) {
    const jinja::Stretch core = core_of(token);
    trained[token] =
        (!is_marked || reaches_into(rendering_.generations, core)) &&
        std::ranges::none_of(rendering_.text.quotes(std::max(core.begin, turn.begin), core.end), is_foreign);
  }
  if (is_ended) trained[last] = true;
}

}  // namespace troupe::detail
