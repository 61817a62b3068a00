#include <fmt/format.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "troupe/core/detail/file.hpp"
#include "troupe/hub/detail/http.hpp"
#include "troupe/hub/detail/hub.hpp"

namespace troupe::detail {
namespace {

namespace fs = std::filesystem;

/// The first of these variables that holds something.
std::string variable(std::initializer_list<const char*> names) {
  for (const char* const name : names) {
    if (const char* const value = std::getenv(name); value != nullptr && *value != 0) return value;
  }
  return {};
}

fs::path path_variable(std::initializer_list<const char*> names, const fs::path& fallback) {
  std::string path = variable(names);
  if (path.starts_with("~/")) path.replace(0, 1, variable({"HOME"}));
  return path.empty() ? fallback : fs::absolute(path);
}

bool is_set(std::initializer_list<const char*> names) {
  const std::string value = variable(names);
  return std::ranges::any_of(std::initializer_list<const char*>{"1", "on", "yes", "true"},
                             [&](const char* word) { return ::strcasecmp(value.c_str(), word) == 0; });
}

std::string read_token(const fs::path& file) {
  std::string token = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  const std::string source = token.empty() ? file.string() : "HF_TOKEN";
  if (token.empty() && ::access(file.c_str(), R_OK) == 0) token = read_file(file, 1 << 16);
  token.erase(token.find_last_not_of(" \t\r\n") + 1);
  token.erase(0, token.find_first_not_of(" \t\r\n"));
  if (std::ranges::any_of(token, [](unsigned char letter) { return letter <= ' ' || letter > '~'; })) {
    throw InputError(fmt::format("{} holds a space or another character that no token has", source));
  }
  return token;
}

std::string read_endpoint() {
  std::string endpoint = variable({"HF_ENDPOINT"});
  if (endpoint.empty()) return "https://huggingface.co";
  endpoint.erase(endpoint.find_last_not_of('/') + 1);
  try {
    origin_of(endpoint);
  } catch (const Error& error) {
    throw InputError(fmt::format("HF_ENDPOINT: {}", error.what()));
  }
  return endpoint;
}

}  // namespace

HubSettings HubSettings::from_environment() {
  const fs::path home = path_variable({"HF_HOME"}, cache_home() / "huggingface");
  HubSettings settings{.cache = path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home / "hub"),
                       .endpoint = read_endpoint(),
                       .token = read_token(path_variable({"HF_TOKEN_PATH"}, home / "token")),
                       .offline = is_set({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}),
                       .announce = [](const std::string& line) { fmt::print(stderr, "{}\n", line); }};
  if (const long seconds = std::strtol(variable({"HF_HUB_DOWNLOAD_TIMEOUT"}).c_str(), nullptr, 10); seconds > 0) {
    settings.silence = std::chrono::seconds(std::min(seconds, 3600L));
  }
  return settings;
}

}  // namespace troupe::detail
