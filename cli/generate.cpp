#include <fmt/format.h>

#include <algorithm>

#include "cli/speaker.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/chat/record_files.hpp"
#include "troupe/data/detail/text_file.hpp"
#include "troupe/jobs/detail/prompting.hpp"

namespace troupe::cli {
namespace {

/// Gets a prompt, and where it stands.
using TakePrompt = std::function<void(std::string, const std::string&)>;

void read_prompt_records(const std::filesystem::path& file, const TakePrompt& take) {
  detail::read_chat_records(file, detail::ChatKind::chat, {}, [&](const detail::ChatRecord& record) {
    const std::string place = fmt::format("{}:{}", file.string(), record.line);
    const detail::Json fields = detail::parse_json(record.json, file.string(), record.line);
    const detail::Json& prompt = detail::member(fields, "prompt");
    if (!prompt.is_string()) throw InputError(place + R"(: expected a text in the field "prompt")");
    take(prompt.get<std::string>(), place);
  });
}

/// Blank lines are passed over.
void read_prompt_lines(const std::filesystem::path& file, const TakePrompt& take) {
  std::string line;
  std::int64_t number = 1;
  const auto place = [&] { return fmt::format("{}:{}", file.string(), number); };
  const auto end_line = [&] {
    if (line.find_first_not_of(" \t") != std::string::npos) take(line, place());
    line.clear();
    ++number;
  };
  detail::TextReader reader(file);
  for (std::string block = reader.next(); !block.empty(); block = reader.next()) {
    for (const char letter : block) letter == '\n' ? end_line() : line.push_back(letter);
    if (line.size() > longest_prompt) take(line, place());  // Which refuses it.
  }
  end_line();
}

/// Gathers prompts, and prints their answers a batch at a time.
class PromptBatches {
 public:
  PromptBatches(const GenerateOptions& options, const TaskFactory& make_task)
      : options_(options),
        speaker_(options.speaking, options.chat, make_task),
        context_(options.speaking.context.value_or(speaker_.longest_context())) {}

  void add(std::string prompt, const std::string& place) {
    if (prompt.size() > longest_prompt) throw InputError(place + ": the prompt is longer than 16 MiB");
    models::Tokens tokens = options_.chat ? detail::tokens_to_answer(speaker_.chat_format(), prompt)
                                          : detail::tokens_to_continue(speaker_.tokenizer(), prompt);
    if (prompt.empty() || tokens.empty()) throw InputError(place + ": the prompt is empty");
    if (options_.chat && std::ssize(tokens) >= context_) {
      throw InputError(fmt::format("{}: the message takes {} tokens, which leaves no room to answer in a context of {}",
                                   place, tokens.size(), context_));
    }
    texts_.push_back(std::move(prompt));
    prompts_.push_back(std::move(tokens));
    if (std::ssize(prompts_) == options_.batch) answer();
  }

  /// Returns how many prompts there have been.
  std::int64_t finish() {
    if (!prompts_.empty()) answer();
    speaker_.tell_speed();
    return answered_;
  }

 private:
  void answer() {
    const SpeakingOptions& speaking = options_.speaking;
    const std::int64_t longest = std::ssize(*std::ranges::max_element(prompts_, {}, &models::Tokens::size));
    speaker_.reserve({.rows = std::ssize(prompts_), .context = std::min(context_, longest + speaking.tokens)});
    if (!speaking.json) begin_text(0);
    const std::vector<Answer> answers =
        speaker_.answer(prompts_, speaking.tokens, speaking.seed, [&](std::string_view text) {
          if (!speaking.json) print_now(text);
          return true;
        });
    for (std::size_t row = 0; row < answers.size(); ++row) {
      if (!speaking.json && row > 0) begin_text(row);
      print_now(speaking.json ? answers[row].to_json(texts_[row]) : (row > 0 ? answers[row].text : "") + "\n");
      ++answered_;
    }
    texts_.clear();
    prompts_.clear();
  }

  void begin_text(std::size_t row) const {
    if (answered_ > 0) print_now("\n");
    if (!options_.chat) print_now(texts_[row]);
  }

  const GenerateOptions& options_;
  Speaker speaker_;
  std::int64_t context_;
  std::vector<std::string> texts_;
  std::vector<models::Tokens> prompts_;
  std::int64_t answered_ = 0;
};

}  // namespace

void generate(const GenerateOptions& options, const TaskFactory& make_task) {
  const std::filesystem::path& file = options.prompts_file;
  if (options.prompts.empty() && file.empty()) throw InputError("expected --prompt TEXT or --prompts FILE");
  for (const std::string& prompt : options.prompts) {
    if (prompt.empty()) throw InputError("--prompt is empty, and a model needs something to continue");
    if (options.chat && !detail::is_utf8(prompt)) throw InputError("--prompt is not UTF-8");
  }
  PromptBatches batches(options, make_task);
  for (const std::string& prompt : options.prompts) batches.add(prompt, "--prompt");
  if (!file.empty()) {
    constexpr std::array with_fields{".jsonl", ".ndjson", ".json", ".csv", ".parquet"};
    const bool has_fields = std::ranges::count(with_fields, detail::extension_of(file)) > 0;
    (has_fields ? read_prompt_records : read_prompt_lines)(file, std::bind_front(&PromptBatches::add, &batches));
  }
  if (batches.finish() == 0) throw InputError(fmt::format("{}: holds no prompt", file.string()));
}

}  // namespace troupe::cli
