#include "run/log.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <ranges>

#include "run/json.hpp"

namespace troupe::run {
namespace {

constexpr std::string_view any_event = R"({"event":")";
constexpr std::string_view step_event = R"({"event":"step","step":)";
constexpr std::string_view eval_event = R"({"event":"eval","step":)";

/// The line's step, if it is an event of this kind.
std::optional<Step> step_of(std::string_view line, std::string_view event) {
  if (!line.starts_with(event)) return std::nullopt;
  Step step;
  std::from_chars(line.data() + event.size(), line.data() + line.size(), step.number);
  return step;
}

/// Each line that has its line break, with that break.
std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  for (std::size_t end = 0; (end = text.find('\n')) != std::string_view::npos; text.remove_prefix(end + 1)) {
    lines.push_back(text.substr(0, end + 1));
  }
  return lines;
}

std::string json_number(double value) { return std::isfinite(value) ? fmt::format("{:.9g}", value) : "null"; }

/// The number behind the next `key`, or `absent`. It drops what it has read from `rest`.
template <class Number>
Number take_number(std::string_view& rest, std::string_view key, Number absent) {
  const std::size_t place = rest.find(key);
  if (place == std::string_view::npos) return absent;
  rest.remove_prefix(place + key.size());
  std::from_chars(rest.data(), rest.data() + rest.size(), absent);
  return absent;
}

// By hand, since there may be millions.
LogEntry parse_step(Step step, std::string_view rest) {
  const double time = take_number(rest, R"("time":)", 0.0);
  LogEntry::Stepped stepped;
  stepped.result.loss = take_number(rest, R"("loss":)", std::nan(""));
  stepped.result.learning_rate = take_number(rest, R"("lr":)", std::nan(""));
  stepped.result.gradient_norm = take_number(rest, R"("grad_norm":)", std::nan(""));
  stepped.samples = take_number(rest, R"("samples":)", std::int64_t{0});
  stepped.workers = take_number(rest, R"("workers":)", 0);
  const std::size_t skip = rest.find(R"(,"skipped":true)");
  stepped.result.skipped = skip != std::string_view::npos;
  rest = rest.substr(0, skip);
  for (std::size_t begin = 0; (begin = rest.find(",\"")) != std::string_view::npos;) {
    rest.remove_prefix(begin + 2);
    const std::string_view name = rest.substr(0, rest.find('"'));
    stepped.figures.emplace_back(name, take_number(rest, "\":", std::nan("")));
  }
  return {step, time, stepped};
}

}  // namespace

std::optional<LogEntry> LogEntry::parse(std::string_view line) try {
  if (const auto step = step_of(line, step_event)) return parse_step(*step, line);
  const Json json = Json::parse(line);
  const Step step{json.at("step")};
  if (json.at("event") == "members") {
    Members members{json.at("workers"), json.value("change", "changed"), json.at("reason")};
    if (json.contains("started")) members.started = json.at("started").get<double>();
    if (json.contains("slot")) members.slot = json.at("slot").get<int>();
    return LogEntry{step, json.at("time"), std::move(members)};
  }
  if (json.at("event") != "eval") return std::nullopt;
  Scores scores = numbers_of(json);
  for (const char* const key : {"step", "time", "samples"}) scores.erase(key);
  LogEntry entry{step, json.at("time"), std::move(scores)};
  if (const auto answers = json.find("answers"); answers != json.end() && answers->is_array()) {
    for (const Json& reply : *answers) entry.replies.push_back({reply.at("prompt"), reply.at("answer")});
  }
  return entry;
} catch (const Json::exception&) {
  return std::nullopt;
}

Log::Log(Disk& disk, std::filesystem::path file)
    : disk_(disk), file_(std::move(file)), written_(disk.size(file_).value_or(0)) {
  const Tail tail = tail_after(Step{Job::most_steps});
  end_.step = tail.step;
  written_ = tail.offset;
  for (const std::string_view line : lines_of(tail.text)) {
    const Json event = Json::parse(line, nullptr, false);
    if (!event.is_object()) break;
    if (step_of(line, eval_event) == tail.step) end_.evaluation = {tail.step, numbers_of(event)};
    written_ += line.size();
  }
}

std::vector<Evaluation> Log::evaluations() const {
  std::vector<Evaluation> found;
  read_lines([&](std::string_view line) {
    const auto step = step_of(line, eval_event);
    const Json event = step ? Json::parse(line, nullptr, false) : Json();
    if (event.is_object()) found.push_back({*step, numbers_of(event)});
    return true;
  });
  return found;
}

void Log::read_lines(const std::function<bool(std::string_view)>& take) const {
  constexpr std::uint64_t piece = 1 << 20;
  std::string text;
  for (std::uint64_t offset = 0; offset < written_; offset += piece) {
    text += text_of(disk_.read(file_, offset, std::min(piece, written_ - offset)));
    if (!std::ranges::all_of(lines_of(text), take)) return;
    text.erase(0, text.rfind('\n') + 1);
  }
}

void Log::read_through(Step step, const std::function<void(std::string_view)>& take) const {
  read_lines([&](std::string_view line) {
    if (step_of(line, step_event) > step || step_of(line, eval_event) > step) return false;
    take(line);
    return true;
  });
}

// By hand, since there may be thousands a second.
void Log::add_step(const StepRecord& record, const Timeline& timeline, std::span<const std::string> figures) {
  const auto out = std::back_inserter(unwritten_);
  const StepResult& result = record.result;
  fmt::format_to(out, R"({}{},"epoch":{},"time":{:.6f},"loss":{},"lr":{},"grad_norm":{},"samples":{},"workers":{})",
                 step_event, record.step.number, timeline.epoch(record.step), record.time, json_number(result.loss),
                 json_number(result.learning_rate), json_number(result.gradient_norm), record.samples(timeline),
                 record.workers);
  for (std::size_t i = 0; i < std::min(figures.size(), result.figures.size()); ++i) {
    if (std::isfinite(result.figures[i]))
      fmt::format_to(out, R"(,"{}":{:.{}g})", figures[i], result.figures[i], result.figures[i] < 1e6 ? 6 : 15);
  }
  if (result.skipped) unwritten_ += R"(,"skipped":true)";
  if (!record.culprits.empty()) {
    const Culprit& first = record.culprits.front();
    fmt::format_to(out, R"(,"micro_batch":{},"worker":{})", first.micro_batch, first.slot.number);
  }
  unwritten_ += "}\n";
}

void Log::add_evaluation(const Evaluation& evaluation, std::int64_t samples, double time,
                         const std::map<std::string, CountTable>& tables, const std::vector<Reply>& replies) {
  Json event{{"event", "eval"}, {"step", evaluation.step.number}, {"time", time}, {"samples", samples}};
  if (const auto loss = evaluation.scores.find("loss"); loss != evaluation.scores.end()) event["loss"] = loss->second;
  for (const auto& [metric, score] : evaluation.scores) event.emplace(metric, score);
  for (const auto& [metric, rows] : tables) event.emplace(metric, rows);
  for (const auto& [prompt, answer] : replies) event["answers"].push_back({{"prompt", prompt}, {"answer", answer}});
  unwritten_ += to_text(event);
}

void Log::add_members(Step step, double time, int workers, std::string_view reason, std::string_view change,
                      std::optional<double> started, std::optional<int> slot) {
  Json event{{"event", "members"}, {"step", step.number}, {"time", time},
             {"workers", workers}, {"reason", reason},    {"change", change}};
  if (started) event["started"] = *started;
  if (slot) event["slot"] = *slot;
  unwritten_ += to_text(event);
}

void Log::rewind(Step step) {
  follow_rotation();
  const Tail tail = tail_after(step);
  const std::string rest = tail.text + std::exchange(unwritten_, {});
  written_ = tail.offset;
  ++rewinds_;
  for (const std::string_view line : lines_of(rest)) {
    const bool undone = step_of(line, step_event) > step || step_of(line, eval_event) >= step;
    if (!undone && line.starts_with(any_event)) unwritten_ += line;
  }
}

void Log::flush() {
  follow_rotation();
  disk_.write(file_, written_, bytes_of(unwritten_));
  written_ += unwritten_.size();
  unwritten_.clear();
}

void Log::sync() {
  flush();
  disk_.sync(file_);
}

/// Of a file that has shrunk or gone, it keeps the whole lines.
void Log::follow_rotation() {
  const std::uint64_t size = disk_.size(file_).value_or(0);
  if (size >= written_) return;
  constexpr std::uint64_t piece = 4096;
  std::uint64_t end = size;
  while (end > 0) {
    const std::uint64_t start = end - std::min(end, piece);
    const std::size_t last_break = text_of(disk_.read(file_, start, end - start)).rfind('\n');
    end = start + (last_break == std::string_view::npos ? 0 : last_break + 1);
    if (end > start) break;
  }
  written_ = kept_ = end;
  ++rotations_;
}

/// What follows the file's last step event that is not beyond `step`. It reads backwards, no further than it must.
Log::Tail Log::tail_after(Step step) const {
  if (written_ == 0) return {};
  for (std::uint64_t length = 4096;; length *= 4) {
    const std::uint64_t start = written_ - std::min(length, written_);
    const Bytes bytes = disk_.read(file_, start, written_ - start);
    const std::string_view text = text_of(bytes);
    const std::vector<std::string_view> lines = lines_of(text);
    for (const std::string_view line : std::views::reverse(lines)) {
      const auto found = step_of(line, step_event);
      if (!found || *found > step) continue;
      const std::size_t end = line.data() + line.size() - text.data();
      return {*found, start + end, std::string(text.substr(end))};
    }
    if (start == 0) return {.text = std::string(text)};
  }
}

}  // namespace troupe::run
