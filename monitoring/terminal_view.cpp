#include "monitoring/terminal_view.hpp"

#include <algorithm>
#include <ftxui/dom/elements.hpp>
#include <numeric>

#include "monitoring/wording.hpp"

namespace troupe::monitoring {
namespace {

using ftxui::Color;
using ftxui::Element;
using ftxui::Elements;
using ftxui::text;

constexpr int most_columns = 120;
constexpr int most_curve_rows = 8;
constexpr int most_worker_rows = 16;
constexpr int phase_bar_columns = 20;

/// Each has its own shade too, for terminals without colour.
constexpr std::array<std::pair<const char*, Color::Palette16>, phase_names.size()> phase_looks{
    {{"▓", Color::Yellow}, {"█", Color::Blue}, {"▒", Color::Green}, {"░", Color::Red}}};

Element headline(const Board& board) {
  const Status& status = board.status;
  const bool training = status.state == Status::State::training;
  const float done = static_cast<float>(status.step.number) / static_cast<float>(status.last_step.number);
  const bool knows_end = training && board.speed.samples_a_second > 0;
  return ftxui::hbox(
      {text(std::string(name_of(status.state))) | ftxui::bold | ftxui::color(training ? Color::Green : Color::Yellow),
       text(fmt::format("  step {}/{} ", status.step.number, status.last_step.number)), text("▕") | ftxui::dim,
       ftxui::gauge(done) | ftxui::color(Color::Blue) | ftxui::flex, text("▏") | ftxui::dim,
       text(fmt::format("{:.0f}%", std::floor(100 * done))),
       text(knows_end ? fmt::format("  {} left", spell_time(board.speed.seconds_left)) : "")});
}

/// As many as fit.
Element row_of_figures(const std::vector<std::pair<std::string, std::string>>& figures, int columns) {
  Elements row;
  for (const auto& [name, value] : figures) {
    columns -= static_cast<int>(name.size() + value.size()) + 4;
    if (columns < -3) break;
    row.push_back(text((row.empty() ? "" : "   ") + name + " ") | ftxui::dim);
    row.push_back(text(value));
  }
  return ftxui::hbox(std::move(row));
}

Element training_figures(const Board& board, int columns) {
  const StepResult& result = board.latest->result;
  const Speed& speed = board.speed;
  std::vector<std::pair<std::string, std::string>> figures{{"loss", fmt::format("{:.4f}", result.loss)},
                                                           {"samples/s", spell_rate(speed.samples_a_second)}};
  if (speed.tokens_a_second > 0) figures.emplace_back("tokens/s", spell_rate(speed.tokens_a_second));
  if (speed.environment_steps_a_second > 0)
    figures.back() = {"environment steps/s", spell_rate(speed.environment_steps_a_second)};
  if (speed.share_of_peak > 0) figures.emplace_back("of peak", spell_share(speed.share_of_peak));
  figures.emplace_back("workers", std::to_string(board.status.workers.size()));
  figures.emplace_back("lr", fmt::format("{:.3g}", result.learning_rate));
  figures.emplace_back("grad norm", fmt::format("{:.3g}", result.gradient_norm));
  return row_of_figures(figures, columns);
}

Element step_figures(const Board& board, int columns) {
  std::vector<std::pair<std::string, std::string>> figures;
  for (const auto& [name, value] : board.step_figures()) figures.emplace_back(name, spell_figure(value));
  return row_of_figures(figures, columns);
}

Element held_out_figures(const Board& board, int columns) {
  std::vector<std::pair<std::string, std::string>> figures;
  figures.reserve(board.scores.size());
  for (const auto& [name, score] : board.scores) {
    figures.emplace_back(figures.empty() ? "held-out " + name : name, fmt::format("{:.4f}", score));
  }
  return row_of_figures(figures, columns);
}

/// The mean loss in each column of dots, of which a character has two across and four down.
Element loss_curve(const std::vector<History::Point>& points, int columns, int rows) {
  constexpr int label_columns = 9;
  const int width = 2 * (columns - label_columns - 1);
  std::map<int, History::Point> dots;
  for (std::size_t i = 0; i < points.size(); ++i) {
    const auto x = static_cast<int>(i * (width - 1) / std::max<std::size_t>(points.size() - 1, 1));
    if (points[i].finite > 0) dots[x].absorb(points[i]);
  }
  if (dots.empty()) return ftxui::emptyElement();

  const auto [lowest, highest] =
      std::ranges::minmax_element(dots, {}, [](const auto& dot) { return dot.second.loss(); });
  const double low = lowest->second.loss();
  const double high = highest->second.loss();
  const auto y_of = [&](double loss) {
    return high > low ? static_cast<int>(std::lround((high - loss) / (high - low) * ((4 * rows) - 1))) : 0;
  };
  ftxui::Canvas canvas(width, 4 * rows);
  for (auto from = dots.begin(), to = from; to != dots.end(); from = to++) {
    canvas.DrawPointLine(from->first, y_of(from->second.loss()), to->first, y_of(to->second.loss()), Color::Blue);
  }
  const auto label = [](double loss) { return text(fmt::format("{:>{}.3g} ", loss, label_columns - 1)) | ftxui::dim; };
  return ftxui::hbox({ftxui::vbox({label(high), ftxui::filler(), label(low)}), ftxui::separator() | ftxui::dim,
                      ftxui::canvas(std::move(canvas))});
}

Element phase_bar(const Phases& seconds) {
  const double total = std::reduce(seconds.begin(), seconds.end());
  Elements parts;
  double sum = 0;
  for (std::size_t phase = 0, drawn = 0; phase < seconds.size() && total > 0; ++phase) {
    std::string part;
    sum += seconds[phase];
    for (; static_cast<double>(drawn) + 0.5 < sum / total * phase_bar_columns; ++drawn) {
      part += phase_looks[phase].first;
    }
    parts.push_back(text(part) | ftxui::color(phase_looks[phase].second));
  }
  return ftxui::hbox(std::move(parts)) | ftxui::size(ftxui::WIDTH, ftxui::EQUAL, phase_bar_columns);
}

Element phase_legend() {
  Elements parts;
  for (std::size_t phase = 0; phase < phase_names.size(); ++phase) {
    parts.push_back(text(phase_looks[phase].first) | ftxui::color(phase_looks[phase].second));
    parts.push_back(text(fmt::format("{} ", phase_names[phase])) | ftxui::dim);
  }
  return ftxui::hbox(std::move(parts));
}

std::string describe_load(const Vitals& vitals) {
  if (vitals.gpus.empty()) return vitals.memory > 0 ? spell_bytes(static_cast<double>(vitals.memory)) : "";
  const GpuReading& gpu = vitals.gpus.front();
  std::string load;
  if (!std::isnan(gpu.memory_used)) load += spell_bytes(gpu.memory_used);
  if (!std::isnan(gpu.utilization)) load += fmt::format(" {:.0f}%", 100 * gpu.utilization);
  if (!std::isnan(gpu.temperature)) load += fmt::format(" {:.0f}°C", gpu.temperature);
  if (!std::isnan(gpu.power)) load += fmt::format(" {:.0f} W", gpu.power);
  return load;
}

/// If not all fit, the slowest.
void add_workers(Elements& view, const Board& board, int columns, int rows) {
  std::vector<Status::Worker> workers = board.status.workers;
  const bool all_fit = std::ssize(workers) < rows;
  if (!all_fit) {
    std::ranges::stable_sort(workers, std::greater(), [&](const auto& worker) { return board.of(worker.slot).pace(); });
    workers.resize(rows - 2);
  }
  const auto cells = [place = columns >= 100 ? 28 : 16](auto slot, auto where, auto pid, auto pace) {
    return text(fmt::format("{:>6} {:<{}.{}} {:>7} {:>15}  ", slot, where, place, place, pid, pace));
  };
  const auto clipped = [](Elements row) { return ftxui::hbox(std::move(row)) | ftxui::xframe; };
  view.push_back(clipped({cells("worker", "device", "pid", "micro-batches") | ftxui::dim, phase_legend()}));
  for (const Status::Worker& worker : workers) {
    const SlotFigures& figures = board.of(worker.slot);
    const double milliseconds = 1000 * figures.pace();
    const std::string pace = fmt::format("{} × {:.{}f} ms", figures.share, milliseconds, milliseconds < 100 ? 1 : 0);
    view.push_back(clipped({cells(worker.slot, fmt::format("{} on {}", worker.device, worker.host), worker.pid,
                                  milliseconds > 0 ? pace : ""),
                            phase_bar(figures.recent_seconds), text(" " + describe_load(figures.vitals))}));
  }
  if (all_fit) return;
  view.push_back(text(fmt::format("       and {} more, none slower", board.status.workers.size() - workers.size())) |
                 ftxui::dim);
}

}  // namespace

std::string terminal_view(const Board& board, Screen screen) {
  const int columns = std::min(screen.columns, most_columns);
  Elements view{headline(board)};
  if (board.latest) view.push_back(training_figures(board, columns));
  if (!board.step_figures().empty()) view.push_back(step_figures(board, columns));
  if (!board.scores.empty()) view.push_back(held_out_figures(board, columns));

  // A third of the screen is left to the lines above.
  const int rows = (2 * screen.rows / 3) - static_cast<int>(view.size());
  const int wanted = board.status.workers.empty() ? 0 : static_cast<int>(board.status.workers.size()) + 1;
  const int worker_rows = std::min({wanted, most_worker_rows + 1, std::max(rows / 2, 3)});
  const int curve_rows = std::min(rows - worker_rows, most_curve_rows);
  if (curve_rows >= 3) view.push_back(loss_curve(board.history->points(), columns, curve_rows));
  if (worker_rows > 0 && worker_rows <= rows) add_workers(view, board, columns, worker_rows);

  const Element all = ftxui::vbox(std::move(view));
  all->ComputeRequirement();
  ftxui::Screen picture(columns, std::min(all->requirement().min_y, screen.rows));
  ftxui::Render(picture, all);
  return picture.ToString();
}

}  // namespace troupe::monitoring
