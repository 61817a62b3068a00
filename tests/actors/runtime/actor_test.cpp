#include "actors/runtime/actor.hpp"

#include <gmock/gmock.h>

#include "actors/runtime/simulated/process.hpp"
#include "troupe/core/error.hpp"

namespace troupe::actors {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

class Listing : public Actor {
 public:
  Listing(Mailbox& mailbox, std::vector<int>& seen) : Actor(mailbox), seen_(seen) {}

  void on(int number) { seen_.push_back(number); }
  void on(const std::string& cause) const { throw InputError(cause); }
  void on(Duration period) {
    every(period, [this] { seen_.push_back(-1); });
  }

 private:
  std::vector<int>& seen_;
};

class AnActor : public testing::Test {
 protected:
  AnActor() { actor.start(supervisor, seen); }

  simulated::World world{1};
  simulated::Process& process = world.start("machine", [](simulated::Process&) { return nullptr; });
  std::vector<int> seen;
  std::vector<Outcome> outcomes;
  Address<Outcome> supervisor{[this](const Outcome& outcome) { outcomes.push_back(outcome); }};
  Spawned<Listing> actor{process, "listing"};
};

TEST_F(AnActor, HandlesMessagesInOrderUntilAFailureGoesToItsSupervisor) {
  const Address<int, std::string> address = actor;
  address.send(1);
  address.send(2);
  address.send(std::string("the cause"));
  address.send(3);
  world.schedule().run_for(1s);
  EXPECT_THAT(seen, ElementsAre(1, 2));
  ASSERT_EQ(outcomes.size(), 1);
  EXPECT_EQ(outcomes[0].message, "the cause");
  EXPECT_EQ(outcomes[0].exit_status(), 2);
}

TEST_F(AnActor, DoesNotMakeUpForTicksThatItSleptThrough) {
  actor.send(Duration(1s));
  world.schedule().run_for(3500ms);
  process.freeze();
  world.schedule().run_for(1min);
  process.thaw();
  world.schedule().run_for(500ms);
  EXPECT_EQ(seen.size(), 4);
}

TEST_F(AnActor, FailsWhenItsMailboxOverflows) {
  const auto mailbox = std::make_shared<Mailbox>(process, "sluggard", Thread::own, 2);
  mailbox->supervise_by(supervisor);
  for (int i = 0; i < 2; ++i) mailbox->post([] {});
  EXPECT_TRUE(outcomes.empty());
  mailbox->post([] {});
  ASSERT_EQ(outcomes.size(), 1);
  EXPECT_THAT(outcomes[0].message, HasSubstr("sluggard"));
}

TEST(AnEndpoint, IsAHostAndAPort) {
  EXPECT_EQ(Endpoint::parse("node-a:7070"), (Endpoint{"node-a", 7070}));
  EXPECT_EQ(Endpoint::parse("[::1]:0"), (Endpoint{"::1", 0}));
  EXPECT_EQ(to_string(Endpoint{"::1", 80}), "[::1]:80");
  for (const char* const text :
       {"", "7070", ":7070", "a:", "a:65536", "a:-1", "a:1x", "::1:80", "[]:1", "http://a:1"}) {
    EXPECT_THROW(Endpoint::parse(text), InputError) << text;
  }
}

}  // namespace
}  // namespace troupe::actors
