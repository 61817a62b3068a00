#include "monitoring/trace.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "run/json.hpp"
#include "troupe/core/error.hpp"

namespace troupe::monitoring {
namespace {

constexpr std::array<std::string_view, 11> activity_names{
    "micro-batch",  "wait for data",           "wait for the sum", "measure",    "wait for the commit",
    "update",       "wait for the parameters", "evaluate",         "move state", "act",
    "reduce bucket"};
static_assert(activity_names.size() == static_cast<std::size_t>(Span::Activity::bucket) + 1);

/// By hand, since there may be half a million. Times are microseconds since the first span.
class TraceWriter {
 public:
  enum class Track : std::uint8_t { device, aggregator };

  explicit TraceWriter(Duration origin) : origin_(origin) {}

  void name_process(int process, const std::string& name) {
    add(R"({{"ph":"M","name":"process_name","pid":{},"args":{{"name":{}}}}})", process, quoted(name));
  }

  void name_track(int process, Track track, std::string_view name) {
    add(R"({{"ph":"M","name":"thread_name","pid":{},"tid":{},"args":{{"name":"{}"}}}})", process,
        thread(process, track), name);
  }

  void slice(int process, Track track, std::string_view name, const Span& span) {
    add(R"({{"ph":"X","name":"{}","pid":{},"tid":{},"ts":{},"dur":{},"args":{{"step":{}{}}}}})", name, process,
        thread(process, track), microseconds(span.begin),
        microseconds(span.begin + span.length) - microseconds(span.begin), span.step.number,
        span.index < 0 ? "" : fmt::format(R"(,"index":{})", span.index));
  }

  void instant(Duration time, const std::string& name) {
    add(R"({{"ph":"i","s":"g","name":{},"pid":1,"tid":2,"ts":{}}})", quoted(name), microseconds(time));
  }

  std::string finish() { return fmt::format("{{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n{}\n]}}\n", events_); }

 private:
  template <class... Arguments>
  void add(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    if (!events_.empty()) events_ += ",\n";
    fmt::format_to(std::back_inserter(events_), format, std::forward<Arguments>(arguments)...);
  }

  static int thread(int process, Track track) { return (2 * process) + static_cast<int>(track) + 100'000; }
  static std::string quoted(const std::string& text) {
    return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
  }

  // Whole ones, or rounding could make a slice stick out of its parent.
  std::int64_t microseconds(Duration time) const { return (time - origin_) / std::chrono::microseconds(1); }

  Duration origin_;
  std::string events_;
};

/// Each run of spans of one step lies within a slice for that step.
void write_worker(TraceWriter& out, int process, std::vector<Span> spans) {
  using enum TraceWriter::Track;
  out.name_track(process, device, "device");
  out.name_track(process, aggregator, "aggregator");
  std::ranges::stable_sort(
      spans, {}, [](const Span& span) { return std::pair(span.activity == Span::Activity::bucket, span.begin); });
  for (auto span = spans.begin(), step_end = span; span != spans.end(); ++span) {
    const bool is_bucket = span->activity == Span::Activity::bucket;
    if (!is_bucket && span == step_end) {
      Span whole{.step = span->step, .begin = span->begin};
      for (; step_end != spans.end() && step_end->step == span->step && step_end->activity != Span::Activity::bucket;
           ++step_end) {
        whole.length = std::max(whole.length, step_end->begin + step_end->length - whole.begin);
      }
      out.slice(process, device, fmt::format("step {}", span->step.number), whole);
    }
    out.slice(process, is_bucket ? aggregator : device, activity_names.at(static_cast<std::size_t>(span->activity)),
              *span);
  }
}

}  // namespace

Range parse_traced_steps(std::string_view text) {
  const auto number = [](std::string_view digits) {
    std::int64_t value = 0;
    const char* const end = std::from_chars(digits.data(), digits.data() + digits.size(), value).ptr;
    return end == digits.data() + digits.size() ? value : 0;
  };
  const std::size_t dash = text.find('-');
  const std::int64_t first = number(text.substr(0, dash));
  const std::int64_t last = dash == std::string_view::npos ? first : number(text.substr(dash + 1));
  if (first < 1 || last < first || last > Job::most_steps) {
    throw InputError(fmt::format("\"{}\" is no range of steps; expected one such as 100-120", text));
  }
  return {first, last + 1};
}

std::string trace_file(const Trace& trace, const Board& board) {
  Duration first = Duration::max();
  Duration last = Duration::min();
  for (const auto& [slot, spans] : trace) {
    for (const Span& span : spans) {
      first = std::min(first, span.begin);
      last = std::max(last, span.begin + span.length);
    }
  }

  TraceWriter out(first);
  for (const auto& [slot, spans] : trace) {
    const Status::Worker& worker = board.of(slot.number).last_seen;
    out.name_process(slot.number + 1, fmt::format("worker {} ({} on {})", slot.number, worker.device, worker.host));
    write_worker(out, slot.number + 1, spans);
  }
  for (const Mark& mark : board.history->marks()) {
    if (mark.time < to_seconds(first) || mark.time > to_seconds(last)) continue;
    out.instant(std::chrono::duration_cast<Duration>(std::chrono::duration<double>(mark.time)), mark.text);
  }
  return out.finish();
}

}  // namespace troupe::monitoring
