#include <arpa/inet.h>
#include <capnp/serialize.h>
#include <frames.capnp.h>
#include <gmock/gmock.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <csignal>
#include <cstring>
#include <numeric>
#include <thread>

#include "collective/tcp/frames.hpp"
#include "collective/tcp/payload.hpp"
#include "collective/tcp/shared_memory.hpp"
#include "collective/tcp/tls.hpp"
#include "tests/collective/ranks.hpp"
#include "tests/core/fixtures.hpp"
#include "troupe/core/detail/descriptor.hpp"

namespace troupe::test {
namespace {

using namespace collective;
using namespace std::chrono_literals;
using detail::Descriptor;
using testing::HasSubstr;

/// Two workers in this process.
struct Pair {
  explicit Pair(const TransportOptions& options = {.local_host = "127.0.0.1"}, std::array<bool, 2> share_memory = {})
      : transports{transport_on(options, share_memory[0]), transport_on(options, share_memory[1])} {}

  static Pair sharing(std::array<bool, 2> share_memory = {true, true}) {
    return Pair({.local_host = "127.0.0.1"}, share_memory);
  }

  std::string address(int rank) const { return transports[rank]->address(); }

  std::unique_ptr<Communicator> connect(int rank, const std::string& ticket = "secret",
                                        std::chrono::milliseconds deadline = 2min) const {
    return transports[rank]->connect(Group{rank, 2, rank == 1 ? address(0) : "", "", ticket, deadline});
  }

  std::array<std::unique_ptr<Transport>, 2> transports;
};

void expect_working(Communicator& first, Communicator& second) {
  std::array<float, 2> values = {1, 2};
  first.all_reduce(std::span(values).first(1));
  second.all_reduce(std::span(values).last(1));
  EXPECT_EQ(trouble(first) + trouble(second), "");
  EXPECT_THAT(values, testing::Each(3));
}

/// A plain connection to a transport on 127.0.0.1, which has sent `bytes`.
Descriptor call(const std::string& address, std::span<const std::byte> bytes = {}) {
  const sockaddr_in target{.sin_family = AF_INET,
                           .sin_port = htons(std::stoi(address.substr(address.find(':') + 1))),
                           .sin_addr = {htonl(INADDR_LOOPBACK)}};
  Descriptor caller(socket(AF_INET, SOCK_STREAM, 0));
  EXPECT_EQ(connect(caller.number(), reinterpret_cast<const sockaddr*>(&target), sizeof target), 0) << strerror(errno);
  if (!bytes.empty()) send(caller.number(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  return caller;
}

/// A connection on which the ticket has been shown, and this hello said.
Descriptor greet(const std::string& address, const std::string& ticket, const tcp::Hello& hello) {
  Descriptor caller = call(address);
  tcp::Tls tls(tcp::make_tls_context(), caller.number(), tcp::GroupKey(ticket));
  while (!tls.shake_hands()) std::this_thread::yield();
  tcp::HelloBytes bytes = tcp::encode_hello(hello);
  EXPECT_EQ(tls.write(std::array{iovec{bytes.data(), bytes.size()}}), bytes.size());
  return caller;
}

/// Waits for either an answer or the end.
bool is_hung_up_on(const Descriptor& caller) {
  char answer = 0;
  return recv(caller.number(), &answer, 1, 0) <= 0;
}

std::ptrdiff_t open_descriptors() {
  return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/fd"));
}

int shared_mappings() {
  std::ifstream maps("/proc/self/maps");
  int count = 0;
  for (std::string line; std::getline(maps, line);) count += line.find("memfd:troupe") != std::string::npos ? 1 : 0;
  return count;
}

/// Each of the two ends may have mapped their link, and the shared_buffers.
int mappings_of(const Pair& pair) {
  const auto first = pair.connect(0);
  const auto second = pair.connect(1);
  expect_working(*first, *second);
  return shared_mappings();
}

TEST(Tcp, PeersAreReachedByAddressOrName) {
  for (const TransportOptions& options :
       {TransportOptions{.local_host = "::ffff:127.0.0.1"},
        TransportOptions{.local_host = "127.0.0.1", .advertised_host = "localhost"}}) {
    const Pair pair(options);
    EXPECT_THAT(pair.address(0), testing::StartsWith(options.advertised_host.empty() ? "127.0.0.1:" : "localhost:"));
    expect_working(*pair.connect(0), *pair.connect(1));
  }
  EXPECT_THAT(refusal([] { make_transport({.local_host = "localhost"}); }), HasSubstr("not an IP address"));
}

TEST(Tcp, PeersAreReachedOverIpv6) {
  if (refusal([] { make_transport({.local_host = "::1"}); }) != "(accepted)")
    GTEST_SKIP() << "there is no IPv6 loopback";
  const Pair pair({.local_host = "::1"});
  EXPECT_THAT(pair.address(0), testing::StartsWith("[::1]:"));
  expect_working(*pair.connect(0), *pair.connect(1));
}

TEST(Tcp, APeerMayCallBeforeThisRankKnowsOfTheGroupEvenIfItIsCrowdedOut) {
  for (const int crowd : {0, 200}) {
    const Pair pair;
    const auto early = pair.connect(1);
    std::this_thread::sleep_for(50ms);
    std::vector<Descriptor> idle;
    while (std::ssize(idle) < crowd) idle.push_back(call(pair.address(0)));
    expect_working(*pair.connect(0), *early);
  }
}

TEST(Tcp, ALinkWithoutTheTicketIsNotAdmitted) {
  const Pair pair;
  const auto host = pair.connect(0);
  for (const std::string ticket : {"secreT", "secre", "secrets"}) {
    const auto failure = outcome(*pair.connect(1, ticket, 100ms));
    ASSERT_TRUE(failure);
    EXPECT_EQ(failure->peer, 0);
  }
  for (const tcp::Hello& misplaced : {tcp::Hello{-1, 0}, tcp::Hello{0, 0}, tcp::Hello{2, 0}, tcp::Hello{1, 1}})
    EXPECT_TRUE(is_hung_up_on(greet(pair.address(0), "secret", misplaced)));
  expect_working(*host, *pair.connect(1));
}

TEST(Tcp, KnowingWhatTravelsInTheClearOfAKeyAdmitsNobody) {
  const Pair pair;
  const auto host = pair.connect(0);
  tcp::GroupKey guess("guess");
  guess.identity = tcp::GroupKey("secret").identity;
  const Descriptor caller = call(pair.address(0));
  tcp::Tls tls(tcp::make_tls_context(), caller.number(), guess);
  EXPECT_THROW(while (!tls.shake_hands()) std::this_thread::yield(), tcp::Link::Broken);
  expect_working(*host, *pair.connect(1));
}

TEST(Tcp, GarbageIsHungUpOn) {
  const Pair pair;
  const auto host = pair.connect(0);
  const std::vector<std::vector<std::uint32_t>> garbage = {
      {0x20544547, 0x5448202F}, {0, 0xFFFFFFFF}, {0xFFFFFFFF, 1}, {0, 0}, {0, 1, 0xFFFFFFF0, 0xFFFFFFFF}};
  for (const auto& words : garbage) EXPECT_TRUE(is_hung_up_on(call(pair.address(0), std::as_bytes(std::span(words)))));
  expect_working(*host, *pair.connect(1));
}

TEST(Tcp, AThousandIdleConnectionsTakeFewDescriptorsAndStopNothing) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  if (limit.rlim_max < 2048 || setrlimit(RLIMIT_NOFILE, &limit) != 0) GTEST_SKIP() << "too few files may be open";
  const Pair pair;
  const std::ptrdiff_t before = open_descriptors();
  std::vector<Descriptor> idle;
  while (idle.size() < 1000) idle.push_back(call(pair.address(0)));
  expect_working(*pair.connect(0), *pair.connect(1));
  EXPECT_LT(open_descriptors() - before - 1000, 100);
}

TEST(Tcp, GroupsLeaveNoDescriptorOrMemoryBehind) {
  const std::ptrdiff_t before = open_descriptors();
  for (const bool shares : {false, true}) {
    const Pair pair = Pair::sharing({shares, shares});
    for (int i = 0; i < 50; ++i) {
      pair.connect(i % 2, "abandoned " + std::to_string(i));
      expect_working(*pair.connect(0, std::to_string(i)), *pair.connect(1, std::to_string(i)));
    }
    EXPECT_LT(open_descriptors() - before, 50);
  }
  EXPECT_EQ(open_descriptors(), before);
  EXPECT_EQ(shared_mappings(), 0);
}

TEST(Tcp, RanksThatDisagreeOnACollectiveAreToldHow) {
  for (const bool shares : {false, true}) {
    const Pair pair = Pair::sharing({shares, shares});
    std::vector<float> values(5);
    const auto first = pair.connect(0);
    const auto second = pair.connect(1);
    first->all_reduce(std::span(values).first(4));
    second->broadcast(std::as_writable_bytes(std::span(values).last(1)), 1);
    EXPECT_EQ(trouble(*first), "failed: rank 1 at " + pair.address(1) +
                                   " sent a broadcast of 4 bytes where an all-reduce of 16 bytes was due");
  }
}

TEST(Tcp, AnOversizedFrameOnAnAdmittedLinkFailsItAtOnce) {
  const Pair pair;
  const auto host = pair.connect(0);
  const Descriptor peer = greet(pair.address(0), "secret", {.sender = 1, .receiver = 0, .unencrypted = true});
  const std::string garbage(sizeof(tcp::FrameHead), '\xFF');
  send(peer.number(), garbage.data(), garbage.size(), MSG_NOSIGNAL);
  EXPECT_THAT(trouble(*host), HasSubstr("sent something that is not a frame"));
}

TEST(Tcp, APeerThatNeverCallsOrIsGoneIsNamed) {
  Pair pair;
  const auto silent = outcome(*pair.connect(0, "secret", 50ms));
  ASSERT_TRUE(silent);
  EXPECT_EQ(silent->peer, 1);
  EXPECT_THAT(silent->cause, HasSubstr("rank 1 did not answer within 50 ms"));

  // A port that is bound, so that nobody else has it, but not listened on.
  const Descriptor closed(socket(AF_INET, SOCK_STREAM, 0));
  sockaddr_in place{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof place;
  ASSERT_EQ(bind(closed.number(), reinterpret_cast<sockaddr*>(&place), size), 0);
  getsockname(closed.number(), reinterpret_cast<sockaddr*>(&place), &size);
  const std::string gone = "127.0.0.1:" + std::to_string(ntohs(place.sin_port));
  EXPECT_EQ(trouble(*pair.transports[1]->connect(Group{1, 2, gone, "", "secret", 24h})),
            "failed: cannot reach rank 0 at " + gone + ": Connection refused");
}

TEST(Tcp, AKilledRankIsNamedByThoseWhoWaitForIt) {
  const auto body = [](Process& process) {
    const auto communicator = process.join(3);
    std::vector<float> values(4'000'000);  // More than a link holds.
    communicator->all_reduce(std::span(values).first(100'000));
    ASSERT_EQ(trouble(*communicator), "");
    process.meet(3);
    if (process.rank() == 2) raise(SIGKILL);
    process.rank() == 0 ? communicator->all_to_all({}, {{2, values}}) : communicator->all_to_all({{2, values}}, {});
    const auto failure = outcome(*communicator);
    ASSERT_TRUE(failure);
    EXPECT_EQ(failure->peer, 2);
    EXPECT_THAT(failure->cause, HasSubstr("the link to rank 2 at 127.0.0.1:"));
  };
  for (const Medium medium : {Medium::memory, Medium::tcp}) run_processes(3, body, medium);
}

TEST(Tcp, SixtyFourRanksReduceAndAllTalkToAll) {
  run_processes(
      64,
      [](Process& process) {
        const auto communicator = process.join(64);
        const auto own = static_cast<float>(process.rank());
        std::vector<float> small(10, own);
        std::vector<float> large(20'000, own);
        std::vector<float> said(1, own);
        std::vector<float> heard(64);
        std::vector<Communicator::Transfer> sends(64);
        std::vector<Communicator::Transfer> receives(64);
        for (int peer = 0; peer < 64; ++peer) {
          sends[peer] = {peer, said};
          receives[peer] = {peer, std::span(heard).subspan(peer, 1)};
        }
        communicator->all_reduce(small);
        communicator->all_reduce(large);
        communicator->all_to_all(sends, receives);
        ASSERT_EQ(trouble(*communicator), "");
        EXPECT_EQ(small, std::vector<float>(small.size(), 63.0F * 32));
        EXPECT_EQ(large, std::vector<float>(large.size(), 63.0F * 32));
        for (int peer = 0; peer < 64; ++peer) EXPECT_EQ(heard[peer], peer);
        EXPECT_EQ(shared_mappings(), 31) << "one for each other rank of its host";
      },
      Medium::two_hosts);
}

/// The bytes that rank 1 sends in an all-reduce.
std::size_t bytes_sent(int size, std::span<float> data, bool rounded) {
  std::vector<int> ring(size);
  std::iota(ring.begin(), ring.end(), 0);
  std::size_t sent = 0;
  for (const tcp::Message& message : tcp::plan_all_reduce({1, ring}, data, rounded).messages) {
    if (message.action == tcp::Message::Action::send) sent += tcp::wire_size(message);
  }
  return sent;
}

TEST(Tcp, ARankSendsNoMoreThanAnAllReduceMustAndHalfOfThatInBf16) {
  std::vector<float> data(3 << 18);
  for (const int size : {2, 3, 64}) {
    const std::size_t least = 2 * sizeof(float) * data.size() * (size - 1) / size;
    EXPECT_EQ(bytes_sent(size, data, false), least);
    EXPECT_EQ(bytes_sent(size, data, true), least / 2);
  }
}

TEST(Tcp, SmallAndMiddlingReductionsTakeLogarithmicallyManyMessages) {
  std::vector<int> ring(64);
  std::iota(ring.begin(), ring.end(), 0);
  std::vector<float> data(100'000);
  EXPECT_EQ(tcp::plan_all_reduce({1, ring}, std::span(data).first(100), false).messages.size(), 2 * 6);
  EXPECT_EQ(tcp::plan_all_reduce({1, ring}, data, false).messages.size(), 4 * 6);
}

TEST(Tcp, ARingVisitsEachHostOnce) {
  const std::vector<std::string> addresses = {"a:9", "[::2]:1", "b:5", "a:1", "[::2]:2", "b:4"};
  EXPECT_EQ(tcp::ring_by_host(addresses), (std::vector{1, 4, 0, 3, 2, 5}));
}

TEST(Tcp, Bf16IsRoundedToNearestEvenAndKeepsWhatIsNotFinite) {
  // Two ties, one just above a tie, an infinity, and two NaNs that adding half a step would turn into numbers.
  std::array<std::uint32_t, 6> bits = {0x3F80'8000, 0x3F81'8000, 0x3F80'8001, 0xFF80'0000, 0x7F80'0001, 0xFFFF'FFFF};
  std::array<std::uint16_t, 6> wire{};
  tcp::pack({.data = std::as_writable_bytes(std::span(bits)), .rounded = true}, 0,
            std::as_writable_bytes(std::span(wire)));
  EXPECT_THAT(wire, testing::ElementsAre(0x3F80, 0x3F82, 0x3F81, 0xFF80, 0x7FC0, 0xFFFF));
}

TEST(Tcp, AFrameIsAMessageThatCapnProtoReads) {
  std::string text = "thirteen byte";
  const tcp::FrameHead head =
      tcp::frame_head(tcp::Operation::broadcast, {.data = std::as_writable_bytes(std::span(text)), .extent = 99});
  std::array<capnp::word, 10> words{};
  const auto bytes = std::as_writable_bytes(std::span(words));
  std::memcpy(bytes.data(), head.data(), head.size());
  std::memcpy(&bytes[head.size()], text.data(), text.size());
  capnp::FlatArrayMessageReader reader(kj::arrayPtr(words.data(), words.size()));
  const auto frame = reader.getRoot<tcp::wire::Frame>();
  EXPECT_EQ(reader.getEnd(), words.data() + words.size());
  EXPECT_EQ(frame.getExtent(), 99);
  EXPECT_EQ(std::string(frame.getData().begin(), frame.getData().end()), text);
}

TEST(SharedMemory, ServesUnlessEitherEndHasItSwitchedOff) {
  EXPECT_EQ(mappings_of(Pair::sharing()), 4);
  EXPECT_EQ(mappings_of(Pair::sharing({true, false})), 0);
  EXPECT_EQ(mappings_of(Pair::sharing({false, true})), 0);
  setenv("TROUPE_SHARED_MEMORY", "0", 1);
  EXPECT_EQ(refusal([] { make_transport({.local_host = "127.0.0.1"}); }),
            R"(TROUPE_SHARED_MEMORY is "0", expected "on" or "off")");
  unsetenv("TROUPE_SHARED_MEMORY");
}

TEST(SharedMemory, OneRankWithoutItLeavesTheOthersTheirLinksButNoSharedBuffers) {
  std::vector<std::unique_ptr<Transport>> transports;
  std::vector<std::unique_ptr<Communicator>> ranks;
  std::vector values(3, std::vector<float>(100'000, 1));
  for (int rank = 0; rank < 3; ++rank) {
    transports.push_back(transport_on({.local_host = "127.0.0.1"}, rank < 2));
    const std::string parent = rank == 0 ? "" : transports[parent_of(rank)]->address();
    ranks.push_back(transports.back()->connect(Group{rank, 3, parent, "", "secret", 2min}));
    ranks.back()->all_reduce(values[rank]);
  }
  for (const auto& rank : ranks) ASSERT_EQ(trouble(*rank), "");
  for (const auto& sum : values) EXPECT_TRUE(sum == std::vector<float>(sum.size(), 3));
  EXPECT_EQ(shared_mappings(), 2);
}

TEST(SharedMemory, OnlyTokensCrossTheLinksOfAGroupWithSharedBuffers) {
  const std::array ring = {0, 1, 2};
  std::vector<float> memory(tcp::SharedBuffers::bytes_for(3) / sizeof(float));
  std::vector<float> data(2 * memory.size());
  std::array<std::byte, 1> token{};
  const tcp::Schedule schedule = tcp::plan_all_reduce({1, ring, true, {memory, token}}, data, false);
  EXPECT_EQ(schedule.messages.size(), 2 * 12);
  for (const tcp::Message& message : schedule.messages) EXPECT_EQ(message.data.data(), token.data());
}

TEST(SharedMemory, TcpServesWhereTheMachineHasNoneToGive) {
  run_processes(1, [](Process&) {
    rlimit before{};
    getrlimit(RLIMIT_FSIZE, &before);
    const rlimit small{4096, before.rlim_max};
    setrlimit(RLIMIT_FSIZE, &small);
    const int mappings = mappings_of(Pair::sharing());
    setrlimit(RLIMIT_FSIZE, &before);
    EXPECT_EQ(mappings, 0);
  });
}

TEST(SharedMemory, HasNoNameInAnyFolderAndOpensOnlyAsOffered) {
  const auto memory = tcp::make_shared_memory(2);
  ASSERT_TRUE(memory);
  const tcp::Offer offer = memory->offer;
  EXPECT_EQ(std::filesystem::hard_link_count("/proc/self/fd/" + std::to_string(offer.descriptor)), 0);
  EXPECT_TRUE(tcp::open_shared_memory(offer, 2));
  EXPECT_FALSE(tcp::open_shared_memory(offer, 64));
  // What an offer from another container looks like: its numbers lead nowhere, or to something else.
  const auto other = tcp::make_shared_memory(2);
  EXPECT_FALSE(tcp::open_shared_memory({offer.pid, other->offer.descriptor, offer.nonce}, 2));
  EXPECT_FALSE(tcp::open_shared_memory({-1, offer.descriptor, offer.nonce}, 2));
}

TEST(SharedMemory, IsClosedToOtherUsers) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can act as another user";
  const auto memory = tcp::make_shared_memory(2);
  run_processes(1, [&](Process&) {
    ASSERT_TRUE(tcp::open_shared_memory(memory->offer, 2));
    if (seteuid(65534) != 0) return;  // A user namespace may know no other.
    EXPECT_FALSE(tcp::open_shared_memory(memory->offer, 2));
    ASSERT_EQ(seteuid(0), 0);
    prctl(PR_SET_DUMPABLE, 1);  // As it was, or else LeakSanitizer may not inspect this process.
  });
}

TEST(SharedMemory, WhatAPeerSentBeforeItLeftStillArrives) {
  const Pair pair = Pair::sharing();
  const auto receiver = pair.connect(0);
  std::vector<float> sent(10'000, 7);
  std::vector<float> received(sent.size());
  auto sender = pair.connect(1);
  sender->all_to_all({{0, sent}}, {});
  ASSERT_EQ(trouble(*sender), "");
  sender.reset();
  receiver->all_to_all({}, {{1, received}});
  EXPECT_EQ(trouble(*receiver), "");
  EXPECT_EQ(received, sent);
}

TEST(SharedMemory, ARankThatWaitsSleeps) {
  const Pair pair = Pair::sharing();
  const auto first = pair.connect(0);
  const auto second = pair.connect(1);
  expect_working(*first, *second);
  std::array<float, 1> value{};
  first->all_reduce(value);
  // Its thread is never seen asleep if it spins, however busy the machine is.
  const auto is_awake = [](const std::filesystem::directory_entry& thread) {
    std::string status;
    std::getline(std::ifstream(thread.path() / "stat"), status);
    return status.find(") R ") != std::string::npos;
  };
  while (std::ranges::count_if(std::filesystem::directory_iterator("/proc/self/task"), is_awake) > 1)
    std::this_thread::sleep_for(1ms);
  std::array<float, 1> other = {2};
  second->all_reduce(other);
  EXPECT_EQ(trouble(*first) + trouble(*second), "");
  EXPECT_EQ(value[0], 2);
}

}  // namespace
}  // namespace troupe::test
