#include "run/run_folder.hpp"

#include <fmt/format.h>

#include "run/json.hpp"
#include "troupe/core/error.hpp"

namespace troupe::run {
namespace {

constexpr int record_format = 1;

constexpr std::array<std::string_view, 9> state_names{"starting", "training", "recovering", "waiting",    "stopping",
                                                      "stopped",  "finished", "failed",     "interrupted"};

/// Unsettled if it is none that this version knows, so that it is chosen anew.
Job::Sharding sharding_in(const Json& entry) {
  using enum Job::Strategy;
  if (entry.value("recompute", false)) return {};  // Of whole blocks, which says nothing of a budget.
  const int copies = entry.at("copies");
  for (const Job::Strategy strategy : {allreduce, sharded, central, fully_sharded}) {
    if (entry.at("strategy").get<std::string>() == troupe::name_of(strategy) && (copies == 1 || copies == 2)) {
      return {strategy, copies, entry.value("activation_budget", std::uint64_t{0})};
    }
  }
  return {};
}

RunOrigin origin_in(const Json& entry) {
  return {entry.at("folder"),  entry.at("run"),  {entry.at("step")},
          entry.at("earlier"), entry.at("path"), entry.at("best")};
}

}  // namespace

std::string RunOrigin::describe() const { return fmt::format("step {} of {}", step.number, folder); }

std::string RunFolder::name() const {
  std::error_code ignored;
  return (absolute(root, ignored) / "").lexically_normal().parent_path().filename();
}

std::optional<RunRecord> RunRecord::read(Disk& disk, const RunFolder& folder) {
  if (!disk.size(folder.record())) return std::nullopt;
  try {
    const Json json = Json::parse(text_of(disk.read_all(folder.record())));
    if (json.at("format") != record_format) {
      throw InputError(fmt::format("{} has format {}, and this version of Troupe reads only {}",
                                   folder.record().string(), json.at("format").dump(), record_format));
    }
    RunRecord record{json.at("id"),         json.at("starts"),  json.at("data"),  json.at("model"),
                     json.at("arithmetic"), json.at("threads"), json.at("build"), json.at("job")};
    record.job.emplace("edition", "1");  // The first did not name itself.
    if (json.contains("frozen")) record.frozen = json.at("frozen").get<std::uint64_t>();
    if (json.contains("sharding")) record.sharding = sharding_in(json.at("sharding"));
    if (json.contains("origin")) record.origin = origin_in(json.at("origin"));
    return record;
  } catch (const Json::exception& error) {
    throw InputError(fmt::format("{} is damaged: {}", folder.record().string(), error.what()));
  }
}

void RunRecord::write(Disk& disk, const RunFolder& folder) const {
  Json json{
      {"format", record_format}, {"id", id},       {"starts", starts}, {"data", data},  {"arithmetic", arithmetic},
      {"threads", threads},      {"build", build}, {"job", job},       {"model", model}};
  if (frozen) json["frozen"] = *frozen;
  if (sharding.settled()) {
    json["sharding"] = {{"strategy", troupe::name_of(sharding.strategy)},
                        {"copies", sharding.copies},
                        {"activation_budget", sharding.activation_budget}};
  }
  if (origin) {
    json["origin"] = {{"folder", origin->folder},   {"run", origin->run},   {"step", origin->step.number},
                      {"earlier", origin->earlier}, {"path", origin->path}, {"best", origin->best}};
  }
  disk.replace(folder.record(), bytes_of(to_text(json, 2)));
}

std::optional<Status> Status::read(Disk& disk, const RunFolder& folder) {
  if (!disk.size(folder.status())) return std::nullopt;
  try {
    const Json json = Json::parse(text_of(disk.read_all(folder.status())));
    const auto* const name = std::ranges::find(state_names, json.at("state").get<std::string>());
    if (name == state_names.end()) return std::nullopt;
    Status status{.state = static_cast<State>(name - state_names.begin()),
                  .step = {json.at("step")},
                  .last_step = {json.at("last_step")},
                  .pid = json.at("pid"),
                  .coordinator = json.at("coordinator"),
                  .metrics = json.at("metrics"),
                  .message = json.value("message", "")};
    for (const Json& worker : json.at("workers")) {
      status.workers.push_back({worker.at("slot"), worker.at("host"), worker.at("pid"), worker.at("device")});
    }
    return status;
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

std::string Status::to_json() const {
  Json json{{"state", name_of(state)},    {"step", step.number}, {"last_step", last_step.number}, {"pid", pid},
            {"coordinator", coordinator}, {"metrics", metrics},  {"workers", Json::array()}};
  for (const Worker& worker : workers) {
    json["workers"].push_back(
        {{"slot", worker.slot}, {"host", worker.host}, {"pid", worker.pid}, {"device", worker.device}});
  }
  if (!message.empty()) json["message"] = message;
  return to_text(json);
}

std::string_view name_of(Status::State state) { return state_names.at(static_cast<std::size_t>(state)); }

}  // namespace troupe::run
