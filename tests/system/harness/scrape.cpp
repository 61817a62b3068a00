#include "tests/system/harness/scrape.hpp"

#include <algorithm>
#include <sstream>
#include <stdexcept>

#include "tests/system/harness/sockets.hpp"

namespace troupe::test {

Scrape::Scrape(const RunFolder& run) : text(http_get(run.status().metrics)) {
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    const std::size_t space = line.rfind(' ');
    if (!line.empty() && line[0] != '#') series[line.substr(0, space)] = std::stod(line.substr(space));
  }
}

double Scrape::value(const std::string& name, const std::vector<std::string>& labels) const {
  std::vector<double> values;
  for (const auto& [key, number] : series) {
    const auto has = [&](const std::string& label) { return key.find(label) != std::string::npos; };
    if (key.substr(0, key.find('{')) == name && std::ranges::all_of(labels, has)) values.push_back(number);
  }
  if (values.size() != 1) throw std::runtime_error("expected one such series " + name + " in:\n" + text);
  return values[0];
}

}  // namespace troupe::test
