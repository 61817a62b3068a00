#include "actors/coordinator/reporter.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "monitoring/terminal_view.hpp"
#include "monitoring/wording.hpp"

namespace troupe::actors {
namespace {

using namespace std::chrono_literals;

constexpr auto look_period = 200ms;
constexpr auto saving_period = 10s;

/// A live page asks once a second, and would else never learn how the job has ended.
constexpr auto last_look = 1500ms;

/// How much of the log is read between two looks at the mailbox.
constexpr std::uint64_t log_piece = std::uint64_t{4} << 20;

std::string describe_phases(const Board& board) {
  Phases seconds{};
  for (const SlotFigures& slot : board.slots) {
    std::ranges::transform(seconds, slot.seconds, seconds.begin(), std::plus());
  }
  const double total = std::max(std::reduce(seconds.begin(), seconds.end()), 1e-9);
  std::array<std::string, phase_names.size()> shares;
  std::ranges::transform(seconds, phase_names, shares.begin(), [&](double time, const char* name) {
    return fmt::format("{:.0f}% {}", 100 * time / total, name);
  });
  return fmt::to_string(fmt::join(shares, ", "));
}

std::string describe_mishaps(const Board& board) {
  std::vector<std::string> mishaps;
  if (board.recoveries > 0) {
    mishaps.push_back(fmt::format("{} recover{}", board.recoveries, board.recoveries == 1 ? "y" : "ies"));
  }
  if (board.skipped > 0) mishaps.push_back(count_of(board.skipped, "skipped step"));
  if (board.failed_checkpoints > 0) mishaps.push_back(count_of(board.failed_checkpoints, "failed checkpoint"));
  return fmt::to_string(fmt::join(mishaps, ", "));
}

}  // namespace

Reporter::Reporter(Mailbox& mailbox, const Run& run, Options options)
    : Actor(mailbox), run_(run), options_(std::move(options)) {
  start_over();
  later([this] { tick(); });
  every(5min, [this] {
    if (!events_) start_over();
  });
}

void Reporter::on(const Traced& traced) {
  std::vector<Span>& spans = trace_[traced.slot];
  spans.insert(spans.end(), traced.spans.begin(), traced.spans.end());
  if (!trace_due_) trace_due_ = now() + 3s;
}

void Reporter::on(Outcome outcome) {
  environment().console().show("");
  if (!events_) start_over();
  while (read_on()) {
  }
  save_report();
  if (trace_due_) save_trace();
  if (!outcome.is_error()) {
    if (options_.tracing && trace_.empty()) environment().console().warn("none of the steps to trace has run");
    summarise(board_.copy());
  }
  if (!options_.is_followed()) return finish(std::move(outcome));
  after(last_look, [this, outcome = std::move(outcome)] { finish(outcome); });
}

void Reporter::tick() {
  const bool behind = read_on();
  if (!behind && now() >= next_report_) save_report();
  if (trace_due_ && now() >= *trace_due_) save_trace();
  draw();
  after(behind ? 0ms : look_period, [this] { tick(); });
}

void Reporter::start_over() {
  read_.bytes = 0;
  history_ = {};
  events_.emplace(disk(), run_.folder.tensorboard());
  next_report_ = {};
}

/// Reads the next piece of the log, and says whether there is more.
bool Reporter::read_on() {
  const Log::Extent log = board_.access()->log;
  const bool rewound = std::exchange(read_.edition, log.edition) != log.edition;
  if (std::exchange(read_.rotations, log.rotations) != log.rotations) read_.bytes = log.kept;  // The curves stay.
  if (rewound) start_over();
  if (read_.bytes == log.bytes && !rewound) return false;

  Bytes piece;
  std::string fault;
  try {
    const auto file = run_.folder.log();
    if (disk().size(file)) piece = disk().read(file, read_.bytes, std::min(log.bytes - read_.bytes, log_piece));
  } catch (const std::exception& error) {
    fault = error.what();
  }
  if (board_.access()->log.edition != log.edition) return true;  // It was cut while we read.
  if (piece.empty() && read_.bytes < log.bytes) {
    if (!fault.empty()) complain(fault);  // Or else it has been rotated, which its writer will notice.
    return false;
  }

  const std::size_t last_break = text_of(piece).rfind('\n');  // A line longer than a piece is passed over.
  const std::size_t whole = last_break == std::string_view::npos ? piece.size() : last_break + 1;
  for (std::string_view rest = text_of(piece).substr(0, whole); !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    const auto entry = LogEntry::parse(line);
    if (entry) history_.add(*entry);
    if (entry && events_) events_->add(*entry);
  }
  read_.bytes += whole;

  const bool caught_up = read_.bytes == log.bytes;
  if (events_ && !tolerate([&] { events_->flush(caught_up); })) events_.reset();
  if (caught_up) post_history();
  return !caught_up;
}

/// Until this start's first evaluation, the latest is one that only the log knows.
void Reporter::post_history() {
  auto copy = std::make_shared<History>(history_);
  const auto board = board_.access();
  board->history = std::move(copy);
  if (board->scores.empty() && !history_.evaluations().empty()) {
    board->evaluated(history_.evaluations().back().scores, run_.workload->outline());
  }
}

void Reporter::draw() {
  Console& console = environment().console();
  const auto screen = console.screen();
  if (!screen) return console.show("");
  const Board board = board_.copy();
  // A second Ctrl-C ends the process at once, so by then the view must be gone.
  console.show(board.status.state < Status::State::stopping ? terminal_view(board, *screen) : "");
}

void Reporter::save_report() {
  next_report_ = now() + saving_period;
  has_report_ = tolerate([&] {
    const std::string page = report_page(report_data(run_, board_.copy(), environment().unix_time(), Audience::saved));
    disk().replace(run_.folder.report(), bytes_of(page), Disk::Survives::process);
  });
}

void Reporter::save_trace() {
  trace_due_.reset();
  const bool saved = tolerate([&] {
    disk().replace(run_.folder.trace(), bytes_of(trace_file(trace_, board_.copy())), Disk::Survives::process);
  });
  if (saved && !std::exchange(has_trace_, true)) {
    environment().console().say(
        fmt::format("the trace, for Perfetto, is in {}", disk().locate(run_.folder.trace()).string()));
  }
}

void Reporter::summarise(const Board& board) const {
  if (!board.latest) return;
  const auto row = [&](std::string_view name, const std::string& value) {
    if (!value.empty()) environment().console().say(fmt::format("  {:<9} {}", name, value));
  };
  const double seconds = std::max(environment().unix_time() - board.began, 1e-9);
  std::string scores;
  for (const auto& [name, score] : board.scores) {
    scores += fmt::format("{}{} {:.4f}", scores.empty() ? "" : ", ", name, score);
  }

  row("trained", fmt::format("{} in {}, {} samples/s over all; last loss {:.4f}", count_of(board.steps, "step"),
                             spell_time(seconds), spell_rate(static_cast<double>(board.samples) / seconds),
                             board.latest->result.loss));
  row("held-out", scores);
  row("workers", describe_phases(board));
  row("mishaps", describe_mishaps(board));
  row("report", has_report_ ? disk().locate(run_.folder.report()).string() : "");
}

/// Says whether it went well.
bool Reporter::tolerate(const std::function<void()>& writing) {
  try {
    writing();
    return true;
  } catch (const std::exception& error) {
    complain(error.what());
    return false;
  }
}

void Reporter::complain(std::string_view fault) {
  if (now() < next_warning_ || disk().has_lost_folder()) return;
  environment().console().warn(fmt::format("{}; training goes on", fault));
  next_warning_ = now() + 10min;
}

}  // namespace troupe::actors
