#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <sys/socket.h>

#include <condition_variable>
#include <deque>
#include <future>

#include "actors/runtime/real/environment.hpp"
#include "run/descriptor.hpp"
#include "troupe/core/error.hpp"

namespace troupe::actors {
namespace {

using namespace std::chrono_literals;
using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;

/// Hands a link's events to the test's thread.
class Events {
 public:
  LinkOwner owner() {
    return LinkOwner([this](auto event) {
      const std::scoped_lock lock(mutex_);
      events_.emplace_back(std::move(event));
      arrived_.notify_one();
    });
  }

  /// Throws unless the next one is of this kind.
  template <class Event>
  Event next() {
    std::unique_lock lock(mutex_);
    if (!arrived_.wait_for(lock, 60s, [&] { return !events_.empty(); })) throw Error("no event came");
    Event event = std::get<Event>(std::move(events_.front()));
    events_.pop_front();
    return event;
  }

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::deque<std::variant<LinkOpened, LinkReceived, LinkClosed>> events_;
};

Descriptor connect_to(const Endpoint& endpoint) {
  Descriptor socket(::socket(AF_INET, SOCK_STREAM, 0));
  const sockaddr_in address{AF_INET, htons(endpoint.port), {htonl(INADDR_LOOPBACK)}};
  EXPECT_EQ(connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  return socket;
}

/// All that comes back before the other end closes.
std::string ask(const Endpoint& endpoint, std::string_view request) {
  const Descriptor socket = connect_to(endpoint);
  send(socket.get(), request.data(), request.size(), MSG_NOSIGNAL);
  std::string answer;
  std::array<char, 4096> buffer{};
  for (ssize_t got = 0; (got = recv(socket.get(), buffer.data(), buffer.size(), 0)) > 0;) {
    answer.append(buffer.data(), got);
  }
  return answer;
}

class RealPorts : public testing::Test {
 protected:
  RealPorts() {
    listener->accept(server.owner());
    web->serve([](std::string_view path) {
      return path == "/page" ? std::optional(Page{"text/plain", "hello"}) : std::nullopt;
    });
    running = std::async(std::launch::async, [this] { environment->run(); });
  }

  void TearDown() override {
    environment->root().send(Outcome());
    running.get();
    environment->join();
  }

  std::shared_ptr<Link> dial(const std::string& token = "token") {
    return environment->dial(listener->endpoint(), token, client.owner());
  }

  void expect_service() {
    const auto link = dial();
    client.next<LinkOpened>();
    server.next<LinkOpened>();
    EXPECT_THAT(ask(web->endpoint(), "GET /page HTTP/1.1\r\n\r\n"), EndsWith("hello"));
  }

  std::unique_ptr<RealEnvironment> environment = RealEnvironment::make();
  Events server;
  Events client;
  std::unique_ptr<Listener> listener = environment->listen({}, "token");
  std::unique_ptr<WebServer> web = environment->listen_for_http({});
  std::future<void> running;
};

TEST_F(RealPorts, ALinkCarriesFramesOfAnyAllowedSizeInOrderAndTellsOfItsEnd) {
  const auto link = environment->dial({"localhost", listener->endpoint().port}, "token", client.owner());
  EXPECT_EQ(client.next<LinkOpened>().local_host, "127.0.0.1");
  const auto far = server.next<LinkOpened>().link;
  const std::vector<Bytes> frames{Bytes(3, std::byte{1}), Bytes(), Bytes(Link::max_frame, std::byte{2}), Bytes(1)};
  for (const Bytes& frame : frames) link->send(frame);
  for (const Bytes& frame : frames) EXPECT_TRUE(server.next<LinkReceived>().frame == frame);
  far->send(frames[0]);
  EXPECT_TRUE(client.next<LinkReceived>().frame == frames[0]);
  far->close();
  EXPECT_FALSE(client.next<LinkClosed>().wrong_token);
}

TEST_F(RealPorts, AnOversizedFrameEndsItsLinkAndNoOther) {
  const auto link = dial();
  client.next<LinkOpened>();
  server.next<LinkOpened>();
  link->send(Bytes(Link::max_frame + 1));
  EXPECT_THAT(server.next<LinkClosed>().cause, HasSubstr("a frame of 4194305 bytes"));
  client.next<LinkClosed>();
  expect_service();
}

TEST_F(RealPorts, AWrongTokenIsToldApartAndNeverReachesTheListenersOwner) {
  const auto link = dial("guess");
  EXPECT_TRUE(client.next<LinkClosed>().wrong_token);
  expect_service();
}

TEST_F(RealPorts, GarbageIsCutOff) {
  for (const std::string& garbage : {std::string(30'000, '\xff'), "\x16\x03\x01\xff\xff" + std::string(20'000, 'x')}) {
    EXPECT_LT(ask(listener->endpoint(), garbage).size(), 100) << "an alert at most";
    EXPECT_EQ(ask(web->endpoint(), garbage), "");
  }
  expect_service();
}

TEST_F(RealPorts, IdleConnectionsKeepNobodyOut) {
  std::vector<Descriptor> idlers;
  for (int i = 0; i < 100; ++i) {
    for (const Endpoint& port : {listener->endpoint(), web->endpoint()}) idlers.push_back(connect_to(port));
  }
  expect_service();
}

TEST_F(RealPorts, TheWebServerAnswersOnlyWhatItHas) {
  EXPECT_THAT(ask(web->endpoint(), "GET /page?x=1 HTTP/1.1\r\nHost: localhost:1\r\n\r\n"),
              AllOf(StartsWith("HTTP/1.1 200 OK\r\n"), HasSubstr("Content-Length: 5\r\n"), EndsWith("\r\n\r\nhello")));
  EXPECT_THAT(ask(web->endpoint(), "HEAD /page HTTP/1.1\r\n\r\n"), EndsWith("\r\n\r\n"));
  EXPECT_THAT(ask(web->endpoint(), "GET /other HTTP/1.1\r\n\r\n"), StartsWith("HTTP/1.1 404"));
  EXPECT_THAT(ask(web->endpoint(), "\r\n\r\n"), StartsWith("HTTP/1.1 405"));
}

TEST_F(RealPorts, TheWebServerRefusesAnotherSitesNameAndForbidsReferrers) {
  EXPECT_THAT(ask(web->endpoint(), "GET /page HTTP/1.1\r\nHost: example.org\r\n\r\n"),
              AllOf(StartsWith("HTTP/1.1 403"), testing::Not(HasSubstr("hello"))));
  EXPECT_THAT(ask(web->endpoint(), "GET /page HTTP/1.1\r\n\r\n"), HasSubstr("\r\nReferrer-Policy: no-referrer\r\n"));
  EXPECT_EQ(web->url(), "http://" + to_string(web->endpoint()) + "/");
}

TEST_F(RealPorts, ABusyPortIsAnInputErrorThatNamesIt) {
  EXPECT_THAT([&] { RealEnvironment::make()->listen(web->endpoint(), "token"); },
              testing::ThrowsMessage<InputError>(HasSubstr(to_string(web->endpoint()))));
}

TEST(TheRealDisk, ReadsOneWholeVersionOfAFileThatIsBeingReplaced) {
  Disk& disk = real_disk();
  const auto file = std::filesystem::path(testing::TempDir()) / ("troupe-" + RealEnvironment::make()->secret());
  const auto replace = [&](std::string_view text) { disk.replace(file, bytes_of(text), Disk::Survives::process); };
  replace("short");
  const auto writer = std::async(std::launch::async, [&] {
    for (int i = 0; i < 500; ++i) replace(i % 2 == 0 ? "much longer" : "short");
  });
  while (writer.wait_for(0s) != std::future_status::ready) {
    ASSERT_THAT(std::string(text_of(disk.read_all(file))), testing::AnyOf("short", "much longer"));
  }
  disk.remove(file);
}

}  // namespace
}  // namespace troupe::actors
