#include "tests/system/harness/prometheus.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

namespace troupe::test {
namespace {

std::string replaced(std::string text, std::string_view what, std::string_view with) {
  for (std::size_t place = 0; (place = text.find(what, place)) != std::string::npos; place += with.size()) {
    text.replace(place, what.size(), with);
  }
  return text;
}

Words command(const std::filesystem::path& folder, const std::string& target, int port) {
  std::filesystem::copy(prometheus_files(), folder);
  const std::string shipped = read_file(folder / "prometheus.yml");
  write_file(folder / "prometheus.yml",
             replaced(replaced(replaced(shipped, "127.0.0.1:9464", target), " 5s", " 500ms"), " 15s", " 500ms"));
  return {"prometheus", "--config.file=" + (folder / "prometheus.yml").string(),
          "--storage.tsdb.path=" + (folder / "data").string(), fmt::format("--web.listen-address=127.0.0.1:{}", port)};
}

}  // namespace

std::filesystem::path prometheus_files() { return program_folder() / "../deploy/prometheus"; }

Words dashboard_queries(const std::string& target) {
  Words queries;
  const auto dashboard = nlohmann::json::parse(read_file(prometheus_files() / "dashboard.json"));
  for (const auto& panel : dashboard.at("panels")) {
    for (const auto& query : panel.value("targets", nlohmann::json::array())) {
      queries.push_back(replaced(replaced(query.at("expr"), "$instance", target), "$__rate_interval", "1m"));
    }
  }
  return queries;
}

Prometheus::Prometheus(const std::filesystem::path& folder, const std::string& target)
    : server_(command(folder, target, port_.port()), folder / "output.txt") {}

void Prometheus::await_scrape() {
  server_.await_output("Server is ready");
  server_.await("a scrape", [&] { return !query("troupe_step").empty(); });
}

std::vector<Prometheus::Sample> Prometheus::query(const std::string& expression) const {
  std::string url = fmt::format("http://127.0.0.1:{}/api/v1/query?query=", port_.port());
  for (const char letter : expression) url += fmt::format("%{:02x}", static_cast<unsigned char>(letter));
  const auto answer = nlohmann::json::parse(http_get(url));
  if (answer.at("status") != "success") throw std::runtime_error(expression + ": " + answer.dump());
  std::vector<Sample> samples;
  for (const auto& sample : answer.at("data").at("result")) {
    samples.push_back({sample.at("metric"), std::stod(sample.at("value").at(1).get<std::string>())});
  }
  return samples;
}

}  // namespace troupe::test
