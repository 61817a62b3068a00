#include "tests/system/harness/run_folder.hpp"

#include <algorithm>
#include <cstring>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>

#include "tests/system/harness/process.hpp"

namespace troupe::test {
namespace {

using Json = nlohmann::json;

Event event_of(const Json& line) {
  // JSON has no NaN, so a skipped step may lack some of its numbers.
  const auto number = [&](const char* key) { return line.value(key, Json()).is_number() ? double(line[key]) : 0.0; };
  return {.step = line.at("step"),
          .epoch = line.value("epoch", 0),
          .samples = line.value("samples", 0),
          .workers = line.value("workers", 0),
          .time = line.at("time"),
          .loss = number("loss"),
          .lr = number("lr"),
          .grad_norm = number("grad_norm"),
          .accuracy = number("accuracy"),
          .mean_return = number("return"),
          .skipped = line.value("skipped", false),
          .reason = line.value("reason", "")};
}

/// The last line may be half written.
std::vector<std::string> whole_lines(std::istream& text) {
  std::vector<std::string> lines;
  for (std::string line; std::getline(text, line) && !text.eof();) lines.push_back(line);
  return lines;
}

}  // namespace

Status Status::parse(const std::string& json) {
  const Json object = Json::parse(json);
  Status status{object.at("state"), object.at("step"), object.at("coordinator"), object.at("metrics")};
  std::map<int, pid_t> by_slot;
  for (const Json& worker : object.at("workers")) by_slot[worker.at("slot")] = worker.at("pid");
  for (const auto& [slot, pid] : by_slot) status.pids.push_back(pid);
  return status;
}

std::vector<Event> RunFolder::events(const std::string& kind) const {
  std::ifstream log(path / "log.jsonl");
  std::vector<Event> found;
  for (const std::string& line : whole_lines(log)) {
    if (line.find('"' + kind + '"') == std::string::npos) continue;
    if (const Json event = Json::parse(line); event.at("event") == kind) found.push_back(event_of(event));
  }
  return found;
}

Event RunFolder::last_step() const {
  std::ifstream log(path / "log.jsonl", std::ios::ate);
  log.seekg(std::max<std::streamoff>(0, log.tellg() - std::streamoff{8192}));
  for (auto lines = whole_lines(log); !lines.empty(); lines.pop_back()) {
    const Json event = Json::parse(lines.back(), nullptr, /*allow_exceptions=*/false);
    if (event.is_object() && event.at("event") == "step") return event_of(event);
  }
  return {};
}

Status RunFolder::status() const {
  const auto file = path / "status.json";
  return std::filesystem::exists(file) ? Status::parse(read_file(file)) : Status{};
}

std::vector<std::int64_t> RunFolder::checkpoints() const {
  std::vector<std::int64_t> steps;
  std::error_code none_yet;
  for (const auto& entry : std::filesystem::directory_iterator(path / "checkpoints", none_yet)) {
    const std::string name = entry.path().filename();
    if (name.starts_with("step-") && name.find_first_not_of("0123456789", 5) == std::string::npos) {
      steps.push_back(std::stoll(name.substr(5)));
    }
  }
  std::ranges::sort(steps);
  return steps;
}

std::vector<std::filesystem::path> RunFolder::tensor_files(std::int64_t checkpoint) const {
  const auto folder = path / "checkpoints" / ("step-" + std::to_string(checkpoint));
  std::vector<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().extension() == ".safetensors") files.push_back(entry);
  }
  std::ranges::sort(files);
  return files;
}

std::vector<float> floats_in(const std::filesystem::path& file) {
  const std::string bytes = read_file(file);
  std::uint64_t header_size = 0;
  std::memcpy(&header_size, bytes.data(), sizeof header_size);
  const char* const data = bytes.data() + sizeof header_size + header_size;
  std::vector<float> values;
  for (const Json& tensor : Json::parse(bytes.substr(sizeof header_size, header_size))) {
    if (tensor.value("dtype", "") != "F32") continue;
    const std::size_t end = tensor["data_offsets"][1];
    for (std::size_t at = tensor["data_offsets"][0]; at < end; at += sizeof(float)) {
      std::memcpy(&values.emplace_back(), data + at, sizeof(float));
    }
  }
  return values;
}

}  // namespace troupe::test
