#include "troupe/hub/detail/hub.hpp"

#include <fmt/format.h>

#include <future>

#include "tests/core/fixtures.hpp"
#include "tests/core/variables.hpp"
#include "tests/hub/mock_server.hpp"
#include "troupe/core/detail/file.hpp"
#include "troupe/core/detail/partial_file.hpp"

namespace troupe::test {
namespace {

namespace fs = std::filesystem;
using detail::HubSettings;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

const std::string commit(40, 'c');
const std::string config_tag = "9e26dfeeb6e641a33dae4961196235bdb965b21b";  // printf '{}' | git hash-object --stdin
const std::string weights_tag =
    "84d89877f0d4041efb6bf91a16f0248f2fd573e6af05c19f96bedb9f882f7882";  // printf 0123456789 | sha256sum

std::string content(const fs::path& file) { return detail::read_file(file, 1000); }

std::string reply(int status, const std::string& headers = "", const std::string& body = "") {
  return fmt::format("HTTP/1.1 {} -\r\nConnection: close\r\nContent-Length: {}\r\n{}\r\n{}", status, body.size(),
                     headers, body);
}

/// A hub with the model "o/m". Like the real one it redirects to another server for weights.
class Hub : public testing::Test {
 protected:
  struct File {
    std::string content;
    std::string tag;
  };

  Hub() { variables.set("no_proxy", "*"); }

  static std::string file_in(const std::string& request) {
    const std::string start = request.substr(0, request.find(" HTTP"));
    return start.substr(start.rfind('/') + 1);
  }

  std::string answer(const std::string& request) const {
    const std::string name = file_in(request);
    if (request.find("/o/old/") != std::string::npos) return reply(307, "Location: /o/m/resolve/main/" + name + "\r\n");
    if (request.find("/o/m/resolve/") == std::string::npos) return reply(401, "X-Error-Code: RepoNotFound\r\n");
    if (request.find("/gone/") != std::string::npos) return reply(404, "X-Error-Code: RevisionNotFound\r\n");
    if (!files.contains(name)) return reply(404, "X-Error-Code: EntryNotFound\r\n");
    const auto& [body, tag] = files.at(name);
    const std::string headers = "X-Repo-Commit: " + commit + "\r\n";
    if (!name.ends_with(".safetensors")) return reply(200, headers + "ETag: W/\"" + tag + "\"\r\n", body);
    return reply(302,
                 fmt::format("{}X-Linked-ETag: \"{}\"\r\nX-Linked-Size: {}\r\nLocation: {}/{}\r\n", headers, tag,
                             body.size(), store.url(), name),
                 "moved");
  }

  std::string deliver(const std::string& request) const {
    const std::size_t range = request.find("bytes=");
    const std::string& body = files.at(file_in(request)).content;
    return range == std::string::npos ? reply(200, "", body)
                                      : reply(206, fmt::format("Content-Range: bytes {}-9/10\r\n", request[range + 6]),
                                              body.substr(request[range + 6] - '0'));
  }

  fs::path resolve(const std::string& name = "o/m") const { return detail::resolve_hub_model(name, settings); }
  std::string fault(const std::string& name = "o/m") const {
    return refusal([&] { resolve(name); });
  }

  Variables variables;
  ScratchFolder cache;
  fs::path root = cache.path() / "models--o--m";
  std::map<std::string, File> files{{"config.json", {"{}", config_tag}},
                                    {"tokenizer.json", {"tokens", "opaque"}},
                                    {"README.md", {"unread", "readme"}},
                                    {"model.safetensors", {"0123456789", weights_tag}}};
  MockServer::Handler at_hub = [this](const std::string& request) { return answer(request); };
  MockServer::Handler at_store = [this](const std::string& request) { return deliver(request); };
  MockServer store{[this](const std::string& request) { return at_store(request); }};
  MockServer hub{[this](const std::string& request) { return at_hub(request); }};
  HubSettings settings{.cache = cache.path(), .endpoint = hub.url(), .pause = {}};
};

TEST_F(Hub, AModelIsDownloadedIntoHuggingFacesLayoutAndThenNeedsNoNetwork) {
  const fs::path folder = resolve();
  EXPECT_EQ(folder, root / "snapshots" / commit);
  EXPECT_EQ(content(root / "refs/main"), commit);
  EXPECT_EQ(fs::read_symlink(folder / "config.json"), "../../blobs/" + config_tag);
  EXPECT_EQ(fs::read_symlink(folder / "model.safetensors"), "../../blobs/" + weights_tag);
  EXPECT_EQ(content(folder / "model.safetensors"), "0123456789");
  EXPECT_EQ(content(folder / "tokenizer.json"), "tokens");
  EXPECT_TRUE(fs::exists(root / ".no_exist" / commit / "generation_config.json"));
  EXPECT_EQ(hub.count("README"), 0);
  const int asked = hub.count();
  EXPECT_EQ(resolve(), folder);
  EXPECT_EQ(resolve("o/m@" + commit), folder);
  EXPECT_EQ(hub.count(), asked);
}

TEST_F(Hub, ARevisionIsAskedForByNameAndARenamedModelIsFollowed) {
  EXPECT_EQ(resolve("o/m@refs/pr/1").filename(), commit);
  EXPECT_EQ(hub.count("/resolve/refs%2Fpr%2F1/"), 1);
  EXPECT_EQ(content(root / "refs/refs/pr/1"), commit);
  EXPECT_EQ(content(resolve("o/old") / "model.safetensors"), "0123456789");
}

TEST_F(Hub, TheShardsThatTheIndexNamesAreDownloaded) {
  files.erase("model.safetensors");
  files["model.safetensors.index.json"] = {R"({"weight_map":{"a":"1.safetensors","b":"2.safetensors"}})", "index"};
  files["1.safetensors"] = {"one", "first"};
  EXPECT_THAT(fault(), HasSubstr("lacks \"2.safetensors\""));
  files["2.safetensors"] = {"two", "second"};
  EXPECT_EQ(content(resolve() / "2.safetensors"), "two");
  EXPECT_EQ(store.count("1.safetensors"), 1);
}

TEST_F(Hub, TheTokenGoesToTheHubAloneAndIsNeverShown) {
  settings.token = "secret";
  resolve();
  EXPECT_EQ(hub.count("Authorization: Bearer secret"), hub.count());
  EXPECT_EQ(store.count(), 1);
  EXPECT_EQ(store.count("secret"), 0);
  EXPECT_THAT(fault("o/private"), AllOf(HasSubstr("the token gives no access"), Not(HasSubstr("secret"))));
}

TEST_F(Hub, ABrokenDownloadGoesOnWhereItStopped) {
  at_store = [this](const std::string& request) {
    const std::string whole = deliver(request);
    return whole.substr(0, whole.find("\r\n\r\n") + 5);  // One byte of the body.
  };
  cache.write("models--o--m/blobs/" + weights_tag + ".incomplete", "012");
  EXPECT_EQ(content(resolve() / "model.safetensors"), "0123456789");
  EXPECT_EQ(store.count(), 7);
}

TEST_F(Hub, ALeftoverThatIsWrongOrCannotBeContinuedIsReplaced) {
  const std::string leftover = "models--o--m/blobs/" + weights_tag + ".incomplete";
  cache.write(leftover, "xyz");
  EXPECT_EQ(content(resolve() / "model.safetensors"), "0123456789");
  fs::remove(root / "blobs" / weights_tag);
  cache.write(leftover, "012");
  at_store = [](const std::string&) { return reply(200, "", "0123456789"); };
  EXPECT_EQ(content(resolve() / "model.safetensors"), "0123456789");
  EXPECT_EQ(store.count(), 3);
}

TEST_F(Hub, WhatArrivesDamagedNeverLooksWhole) {
  for (const std::string body : {"0123456780", "01234", "0123456789 and more"}) {
    at_store = [&](const std::string&) { return reply(200, "", body); };
    EXPECT_THAT([&] { resolve(); },
                ThrowsMessage<Error>(AllOf(HasSubstr("model.safetensors"), HasSubstr("announced"))));
    EXPECT_EQ(std::distance(fs::directory_iterator(root / "blobs"), {}), 2);
  }
  files["config.json"].content = "[]";
  fs::remove_all(root);
  EXPECT_THAT([&] { resolve(); }, ThrowsMessage<Error>(HasSubstr("config.json arrives damaged")));
  settings.offline = true;
  EXPECT_THAT(fault("o/m@" + commit), HasSubstr("HF_HUB_OFFLINE"));
}

TEST_F(Hub, ABusyServerIsAskedAgainAndASilentOneIsGivenUp) {
  at_hub = [this](const std::string& request) { return hub.count() % 2 == 1 ? reply(503) : answer(request); };
  EXPECT_EQ(resolve().filename(), commit);
  fs::remove(root / "snapshots" / commit / "tokenizer.json");
  at_hub = [](const std::string&) { return ""; };
  std::string said;
  settings.announce = [&](const std::string& line) { said = line; };
  settings.silence = std::chrono::seconds(1);
  EXPECT_EQ(resolve().filename(), commit);
  EXPECT_THAT(said, HasSubstr("taking o/m as it is in the cache"));
}

TEST_F(Hub, AServerThatNamesAWaitIsAskedAgainAfterIt) {
  using namespace std::chrono_literals;
  std::vector<std::chrono::milliseconds> waits;
  settings.sleep = [&](std::chrono::milliseconds time) { waits.push_back(time); };
  const std::string limit = "RateLimit: \"resolvers\";r=0;t=55\r\n";
  const std::vector refusals{reply(429, limit), reply(503, limit), reply(503, "Retry-After: 20\r\n")};
  at_hub = [&](const std::string& request) { return hub.count() <= 3 ? refusals[hub.count() - 1] : answer(request); };
  at_store = [this](const std::string& request) {
    return store.count() == 1 ? reply(429, "Retry-After: 90\r\n") : deliver(request);
  };
  EXPECT_EQ(content(resolve() / "model.safetensors"), "0123456789");
  EXPECT_THAT(waits, testing::ElementsAre(55s, 0s, 20s, 90s));

  at_hub = [](const std::string&) { return reply(429, "Retry-After: 3600\r\n"); };
  EXPECT_THAT([&] { resolve("o/m@other"); },
              ThrowsMessage<Error>(AllOf(HasSubstr("HF_TOKEN"), HasSubstr("try again in 3600 s"))));
  EXPECT_EQ(waits.size(), 4);
}

TEST_F(Hub, WeightsThatAnotherProgramHasCachedServeOfflineAndGetTheirTokenizerOnline) {
  cache.write("models--o--m/refs/main", commit);
  for (const char* name : {"config.json", "model.safetensors"}) cache.write(root / "snapshots" / commit / name, "old");
  settings.offline = true;
  EXPECT_EQ(content(resolve() / "model.safetensors"), "old");
  EXPECT_EQ(hub.count(), 0);
  settings.offline = false;
  EXPECT_EQ(content(resolve() / "tokenizer.json"), "tokens");
  EXPECT_EQ(hub.count("/main/") + store.count(), 0);
}

TEST_F(Hub, ManyAtOnceDownloadTheWeightsOnce) {
  std::vector<std::future<fs::path>> results(6);
  for (auto& result : results) result = std::async(std::launch::async, [this] { return resolve(); });
  for (auto& result : results) EXPECT_EQ(content(result.get() / "model.safetensors"), "0123456789");
  EXPECT_EQ(store.count(), 1);
}

TEST_F(Hub, WhatCannotBeHadIsRefusedWithItsCause) {
  EXPECT_THAT(fault("o/none"), AllOf(HasSubstr("cannot get the model o/none"), HasSubstr("HF_TOKEN")));
  EXPECT_THAT(fault("o/m@gone"), HasSubstr("no such revision"));
  for (const char* name : {"m", "o/m/x", "../m", "o/..", "/m", "o/m@", "o/m@../x", "o/m@/x", "o--p/m", "o/m?x"}) {
    EXPECT_FALSE(detail::is_hub_name(name)) << name;
    EXPECT_THAT(fault(name), HasSubstr("expected owner/name"));
  }
  files.erase("model.safetensors");
  files["pytorch_model.bin"] = {"pickle", "pickle"};
  EXPECT_THAT(fault(), HasSubstr("only as pytorch_model.bin"));
  files["config.json"].tag = "../../outside";
  EXPECT_THAT([&] { resolve(); }, ThrowsMessage<Error>(HasSubstr("no ETag")));
  at_hub = [](const std::string&) { return reply(302, "Location: /again\r\n"); };
  EXPECT_THAT([&] { resolve(); }, ThrowsMessage<Error>(HasSubstr("redirects more than")));
}

TEST_F(Hub, AProxyIsUsed) {
  const MockServer proxy([this](const std::string& request) {
    return request.find(store.url() + "/") != std::string::npos ? deliver(request) : answer(request);
  });
  variables.set("no_proxy");
  variables.set("NO_PROXY");
  variables.set("http_proxy", proxy.url());
  EXPECT_EQ(content(resolve() / "model.safetensors"), "0123456789");
  EXPECT_EQ(hub.count() + store.count(), 0);
}

TEST_F(Hub, SettingsComeFromHuggingFacesVariables) {
  for (const char* name : {"HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN",
                           "HF_TOKEN_PATH", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}) {
    variables.set(name);
  }
  const auto with = [&](const std::string& name, const std::string& value) {
    variables.set(name, value);
    return HubSettings::from_environment();
  };
  EXPECT_EQ(with("XDG_CACHE_HOME", cache.path()).cache, cache.path() / "huggingface/hub");
  EXPECT_EQ(with("HF_HOME", cache.write("home/token", "saved\n").parent_path()).cache, cache.path() / "home/hub");
  EXPECT_EQ(with("HF_TOKEN", "").token, "saved");
  EXPECT_EQ(with("HF_TOKEN", "given\r\n").token, "given");
  EXPECT_EQ(with("HF_HUB_CACHE", cache.path()).cache, cache.path());
  EXPECT_EQ(with("HF_ENDPOINT", hub.url() + "/").endpoint, hub.url());
  EXPECT_FALSE(with("HF_HUB_OFFLINE", "0").offline);
  EXPECT_TRUE(with("HF_HUB_OFFLINE", "True").offline);
  EXPECT_THAT(refusal([&] { with("HF_TOKEN", "se\ncret"); }), AllOf(HasSubstr("HF_TOKEN"), Not(HasSubstr("cret"))));
  EXPECT_THAT(refusal([&] { with("HF_ENDPOINT", "127.0.0.1"); }), HasSubstr("HF_ENDPOINT"));
}

TEST(MakeOnce, NobodyWaitsForEverForAMakerThatStandsStill) {
  const ScratchFolder folder;
  const fs::path file = folder.path() / "file";
  const auto write = [](detail::PartialFile& partial) { partial.append(std::as_bytes(std::span("ab", 2))); };
  detail::make_once(file, folder.path() / "lock", [&](detail::PartialFile& partial) {
    detail::make_once(file, folder.path() / "lock", write, std::chrono::milliseconds(1));
    EXPECT_EQ(content(file), "ab");
    write(partial);
  });
  EXPECT_EQ(content(file), "ab");
}

}  // namespace
}  // namespace troupe::test
