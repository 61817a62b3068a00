#include <fmt/format.h>
#include <unistd.h>

#include <csignal>

#include "cli/speaker.hpp"
#include "troupe/core/detail/encoding.hpp"
#include "troupe/core/detail/terminal.hpp"
#include "troupe/core/error.hpp"

namespace troupe::cli {
namespace {

/// A model's own context can be so long that its cache would not fit.
constexpr std::int64_t usual_chat_context = 4096;

/// While it lives, a first Ctrl-C is only noted. A second ends the process.
class CtrlCWatch {
 public:
  CtrlCWatch() {
    pressed = 0;
    struct sigaction note{};
    note.sa_handler = [](int /*signal*/) { pressed = 1; };
    note.sa_flags = SA_RESETHAND | SA_RESTART;
    sigaction(SIGINT, &note, &before_);
  }
  CtrlCWatch(const CtrlCWatch&) = delete;
  CtrlCWatch& operator=(const CtrlCWatch&) = delete;
  ~CtrlCWatch() { sigaction(SIGINT, &before_, nullptr); }

  static inline volatile std::sig_atomic_t pressed = 0;

 private:
  struct sigaction before_{};
};

/// The next line of standard input, without its end or a byte-order mark; nothing when there is no more.
std::optional<std::string> read_turn() {
  std::string line;
  int letter = std::getchar();
  for (; letter != EOF && letter != '\n' && line.size() <= longest_prompt; letter = std::getchar()) {
    line += static_cast<char>(letter);
  }
  if (letter == EOF && line.empty()) return {};
  if (line.ends_with('\r')) line.pop_back();
  return line.starts_with("\uFEFF") ? line.substr(3) : line;
}

class Chat {
 public:
  Chat(const ChatOptions& options, const TaskFactory& make_task)
      : options_(options.speaking),
        speaker_(options_, /*is_chat=*/true, make_task),
        context_(options_.context.value_or(std::min(usual_chat_context, speaker_.longest_context()))),
        first_turn_(options.system ? 1 : 0) {
    if (options.system) history_.messages.push_back({{"role", "system"}, {"content", *options.system}});
    speaker_.reserve({.context = context_});
  }

  /// Prints the answer. A message that is refused, with an InputError, leaves the conversation as it was.
  void answer(const std::string& message, bool is_interactive) {
    if (message.size() > longest_prompt) throw InputError("the message is longer than 16 MiB");
    if (!detail::is_utf8(message) || message.find('\0') != std::string::npos) {
      throw InputError("the message is not UTF-8");
    }
    detail::Conversation conversation = history_;
    conversation.messages.push_back({{"role", "user"}, {"content", message}});
    const models::Tokens prompt = fit(conversation);

    std::optional<CtrlCWatch> watch;
    if (is_interactive) watch.emplace();
    const auto show = [&](std::string_view text) {
      if (!options_.json) print_now(text);
      return CtrlCWatch::pressed == 0;
    };
    const std::int64_t room = std::min(options_.tokens, context_ - std::ssize(prompt));
    const Answer answer = speaker_.answer({&prompt, 1}, room, options_.seed + turns_++, show).front();
    print_now(options_.json ? answer.to_json(message) : "\n");
    if (is_interactive && !answer.has_ended && CtrlCWatch::pressed == 0) {
      fmt::println(stderr, "[the answer was cut off by {}]", room < options_.tokens ? "--context" : "--tokens");
    }
    speaker_.tell_speed();
    conversation.messages.push_back({{"role", "assistant"}, {"content", answer.text}});
    history_ = std::move(conversation);
  }

 private:
  /// The conversation's tokens, once its oldest turns have made room for an answer. All that is left must be read
  /// again then, so half of the context is freed at a time.
  models::Tokens fit(detail::Conversation& conversation) const {
    detail::OrderedJson& messages = conversation.messages;
    models::Tokens prompt = speaker_.chat_format().prompt_tokens(conversation);
    const bool is_full = std::ssize(prompt) + std::min(options_.tokens, (context_ + 3) / 4) > context_;
    int dropped = 0;
    for (; is_full && std::ssize(prompt) > context_ / 2 && std::ssize(messages) > first_turn_ + 1; ++dropped) {
      messages.erase(messages.begin() + first_turn_, messages.begin() + first_turn_ + 2);
      prompt = speaker_.chat_format().prompt_tokens(conversation);
    }
    if (std::ssize(prompt) >= context_) {
      throw InputError(fmt::format("the message takes {} tokens, which leaves no room to answer in a context of {}",
                                   prompt.size(), context_));
    }
    if (dropped > 0 && isatty(STDERR_FILENO) != 0) {
      fmt::println(stderr, "[the context is full, so the model forgets {}]",
                   dropped == 1 ? "the oldest turn" : fmt::format("the oldest {} turns", dropped));
    }
    return prompt;
  }

  const SpeakingOptions& options_;
  Speaker speaker_;
  std::int64_t context_;
  std::int64_t first_turn_;  ///< Behind any system message, which is never dropped.
  detail::Conversation history_;
  std::uint64_t turns_ = 0;
};

}  // namespace

void chat(const ChatOptions& options, const TaskFactory& make_task) {
  if (options.system && !detail::is_utf8(*options.system)) throw InputError("--system is not UTF-8");
  const bool is_interactive = isatty(STDIN_FILENO) != 0;
  Chat chat(options, make_task);
  if (is_interactive) fmt::println(stderr, "Type a message. Ctrl-C cuts an answer short, and Ctrl-D ends the chat.");
  for (std::int64_t line = 1;; ++line) {
    if (is_interactive) fmt::print(stderr, "\n> ");
    const std::optional<std::string> message = read_turn();
    if (!message) break;
    if (message->find_first_not_of(" \t") == std::string::npos) continue;
    try {
      chat.answer(*message, is_interactive);
    } catch (const InputError& error) {
      if (!is_interactive) throw InputError(fmt::format("standard input:{}: {}", line, error.what()));
      fmt::println(stderr, "error: {}", detail::without_controls(error.what()));
    }
  }
  if (is_interactive) fmt::println(stderr, "");
}

}  // namespace troupe::cli
