#include "run/copy_run.hpp"

#include <fmt/format.h>

#include "run/json.hpp"
#include "troupe/core/detail/partial_file.hpp"

namespace troupe::run {
namespace {

/// As partial files, whose growth tells the waiting workers that the job is still on its way.
void copy_checkpoint(Disk& disk, const Checkpoints& from, const Checkpoints& to, Step step) try {
  disk.make_folder(to.folder_of(step));
  for (const std::string& name : disk.list(from.folder_of(step))) {
    if (name.starts_with('.') || !is_regular_file(from.folder_of(step) / name)) continue;
    const Disk::Path file = from.folder_of(step) / name;
    detail::PartialFile copy(to.folder_of(step) / name);
    stream_file(disk, file, 0, static_cast<std::int64_t>(disk.size(file).value_or(0)),
                [&](ByteView block) { copy.append(block); });
    copy.publish();
  }
  for (const StateFile file : {StateFile::model, StateFile::optimizer}) to.verified(step, file);
  disk.sync(to.folder_of(step));
} catch (const CheckpointDamage& damage) {
  throw CheckpointDamage(fmt::format("{} is damaged: {}", from.folder_of(step).string(), damage.what()));
}

void copy_log(Disk& disk, const RunFolder& from, const RunFolder& to, Step step) {
  constexpr std::size_t piece = 1 << 20;
  detail::PartialFile copy(to.log());
  std::string lines;
  Log(disk, from.log()).read_through(step, [&](std::string_view line) {
    lines += line;
    if (lines.size() >= piece) copy.append(bytes_of(std::exchange(lines, {})));
  });
  copy.append(bytes_of(lines));
  copy.publish();
}

/// Under early stopping they are of the best model, which the new run may never beat.
void copy_mistakes(Disk& disk, const RunFolder& from, const RunFolder& to, Step step) {
  if (!disk.size(from.mistakes())) return;
  const Bytes text = disk.read_all(from.mistakes());
  const Json json = Json::parse(text_of(text), nullptr, /*allow_exceptions=*/false);
  if (json.contains("step") && json.at("step") <= step.number) disk.replace(to.mistakes(), text);
}

}  // namespace

void copy_run(const RunFolder& from, std::span<const Step> steps, const RunFolder& to, const RunRecord& record) {
  Disk& disk = real_disk();
  const RunFolder staged{to.root / ".partial-copy"};
  disk.remove(staged.root);
  try {
    for (const Step step : steps) copy_checkpoint(disk, {disk, from, {}}, {disk, staged, {}}, step);
    copy_log(disk, from, staged, steps.back());
    disk.sync(staged.checkpoints());
  } catch (const Error&) {
    disk.remove(staged.root);  // The disk may be full.
    throw;
  }

  record.write(disk, to);
  for (const auto& leftover : {to.checkpoints(), to.frozen_record(), to.frozen(), to.status(), to.mistakes()}) {
    disk.remove(leftover);
  }
  copy_mistakes(disk, from, to, steps.back());
  disk.rename(staged.log(), to.log());
  disk.sync(to.root);
  disk.rename(staged.checkpoints(), to.checkpoints());
  disk.sync(to.root);
  disk.remove(staged.root);
}

}  // namespace troupe::run
