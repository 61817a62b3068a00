#include "actors/messages.hpp"

#include <capnp/schema.h>
#include <gmock/gmock.h>

#include <typeinfo>

#include "actors/messages.capnp.h"
#include "troupe/core/detail/hash.hpp"

namespace troupe::actors {
namespace {

using namespace std::chrono_literals;

template <class M>
M round_trip(const M& message) {
  return std::get<M>(decode(encode(message)).value());
}

template <std::size_t... Index>
std::vector<Message> one_of_each(std::index_sequence<Index...> /*all*/) {
  return {Message(std::in_place_index<Index>)...};
}

std::vector<Message> one_of_each() { return one_of_each(std::make_index_sequence<std::variant_size_v<Message>>()); }

TEST(Messages, EachHasItsTwinInTheSchema) {
  const auto twins = capnp::Schema::from<schema::Message>().getUnionFields();
  ASSERT_EQ(twins.size(), std::variant_size_v<Message>);
  for (const Message& message : one_of_each()) {
    const std::string name = twins[message.index()].getType().asStruct().getShortDisplayName();
    const std::string mangled = std::visit([](const auto& value) { return typeid(value).name(); }, message);
    EXPECT_THAT(mangled, testing::EndsWith(std::to_string(name.size()) + name + "E"));
    EXPECT_EQ(decode(encode(message)).value().index(), message.index());
  }
}

TEST(Messages, KeepNestedValuesAndAnyBytes) {
  const StepRecord record{{1LL << 40}, {0.25, 1e-300, 0.1, true}, 1798171200.125, 7ns, 3, {{5, {2}}}};
  const std::string binary("a\0\xff", 3);
  const Halted halted =
      round_trip(Halted{{2, 9}, {{{1, 4}, {17}}, {0, 5}}, {}, true, {StepRecord(), record}, "[::1]:9", binary});
  EXPECT_EQ(halted.generation, (Generation{2, 9}));
  EXPECT_EQ(halted.holding.version, (Version{{1, 4}, {17}}));
  EXPECT_EQ(halted.address, "[::1]:9");
  EXPECT_EQ(halted.rendezvous, binary);
  const StepRecord& copy = halted.records.at(1);
  EXPECT_EQ(std::tuple(copy.step, copy.result.gradient_norm, copy.result.skipped, copy.time, copy.duration),
            std::tuple(record.step, 1e-300, true, record.time, record.duration));
  EXPECT_EQ(copy.culprits.at(0).slot, Slot{2});

  const Tally tally{3, {{"accuracy", {2, 3}}, {"loss", {}}}};
  EXPECT_EQ(round_trip(Tallied{.tally = tally}).tally.sums, tally.sums);
  EXPECT_EQ(round_trip(Form{.source = Form::Source::seed}).source, Form::Source::seed);
  EXPECT_EQ(round_trip(Ready{.data = ~std::uint64_t{0}}).data, ~std::uint64_t{0});
  EXPECT_EQ(round_trip(Commit{.assignment = {{{0, 2}, {2, 3}}}}).assignment.runs.at(1), (Range{2, 3}));
}

TEST(Messages, ADamagedFrameIsRefusedOrGivesAMessageOfBoundedSize) {
  const Bytes whole = encode(Halted{.records = std::vector<StepRecord>(3), .address = "address"});
  int refused = 0;
  for (std::uint64_t trial = 0; trial < 2000; ++trial) {
    Bytes frame = whole;
    frame[detail::derive(trial, 0) % frame.size()] = static_cast<std::byte>(detail::derive(trial, 1));
    const auto message = decode(frame);
    refused += message ? 0 : 1;
    if (message) {
      EXPECT_LT(encode(*message).size(), 100 * whole.size());
    }
  }
  EXPECT_GT(refused, 0);
  for (std::size_t size = 0; size < whole.size(); ++size) EXPECT_FALSE(decode(ByteView(whole).first(size)));
}

}  // namespace
}  // namespace troupe::actors
