#include "collective/tcp/frames.hpp"

#include <capnp/message.h>
#include <capnp/orphan.h>
#include <capnp/serialize.h>
#include <fmt/format.h>
#include <frames.capnp.h>

#include <bit>
#include <cstring>

#include "collective/tcp/payload.hpp"
#include "troupe/core/error.hpp"

namespace troupe::collective::tcp {
namespace {

static_assert(std::endian::native == std::endian::little, "segment tables and floats are copied as they are");

/// A frame's table: the number of segments less one, the size of each in words, and padding.
using SegmentTable = std::array<std::uint32_t, 4>;
constexpr std::size_t head_words = (sizeof(FrameHead) - sizeof(SegmentTable)) / word_bytes;

kj::Array<capnp::word> aligned_copy(std::span<const std::byte> bytes) {
  auto words = kj::heapArray<capnp::word>(bytes.size() / word_bytes);
  std::memcpy(words.asBytes().begin(), bytes.data(), words.asBytes().size());
  return words;
}

}  // namespace

HelloBytes encode_hello(const Hello& hello) {
  capnp::MallocMessageBuilder builder(sizeof(HelloBytes) / word_bytes);
  auto root = builder.initRoot<wire::Hello>();
  root.setSender(hello.sender);
  root.setReceiver(hello.receiver);
  root.setPid(hello.offer.pid);
  root.setDescriptor(hello.offer.descriptor);
  root.setNonce(hello.offer.nonce);
  root.setUnencrypted(hello.unencrypted);
  const auto words = capnp::messageToFlatArray(builder);
  HelloBytes bytes;
  detail::ensure(words.asBytes().size() == bytes.size(), "all hellos have one size");
  std::memcpy(bytes.data(), words.begin(), bytes.size());
  return bytes;
}

std::optional<Hello> decode_hello(const HelloBytes& bytes) try {
  const auto words = aligned_copy(bytes);
  capnp::FlatArrayMessageReader reader(words);
  const auto root = reader.getRoot<wire::Hello>();
  return Hello{static_cast<int>(root.getSender()),
               static_cast<int>(root.getReceiver()),
               {root.getPid(), root.getDescriptor(), root.getNonce()},
               root.getUnencrypted()};
} catch (const kj::Exception&) {
  return {};
}

FrameHead frame_head(Operation operation, const Message& message) {
  std::array<capnp::word, head_words> first_segment{};
  capnp::MallocMessageBuilder builder(kj::arrayPtr(first_segment.data(), first_segment.size()));
  auto root = builder.initRoot<wire::Frame>();
  root.setOperation(static_cast<std::uint8_t>(operation));
  root.setExtent(message.extent);
  root.setRounded(message.rounded);
  // The builder never reads an external segment, but wants it aligned to a word, which a tensor's slice need not be.
  const auto* const stand_in = reinterpret_cast<const capnp::byte*>(first_segment.data());
  root.adoptData(builder.getOrphanage().referenceExternalData({stand_in, wire_size(message)}));
  const auto segments = builder.getSegmentsForOutput();
  detail::ensure(segments.size() == 2 && segments[0].size() == head_words, "a frame has a head and its data");
  const SegmentTable table = {1, head_words, static_cast<std::uint32_t>(segments[1].size()), 0};
  FrameHead head;
  std::memcpy(head.data(), table.data(), sizeof table);
  std::memcpy(head.data() + sizeof table, segments[0].begin(), head_words * word_bytes);
  return head;
}

std::string describe(const FrameHead& head) {
  constexpr std::array names = {"an all-reduce", "a reduce-scatter", "an all-gather",
                                "a transfer",    "a broadcast",      "a rendezvous"};
  constexpr auto garbage = "something that is not a frame";
  SegmentTable table{};
  std::memcpy(table.data(), head.data(), sizeof table);
  if (table[0] != 1 || table[1] != head_words || table[2] > largest_message / word_bytes) return garbage;
  try {
    const auto words = aligned_copy(std::span(head).subspan(sizeof table));
    const kj::ArrayPtr<const capnp::word> segment = words;
    capnp::SegmentArrayMessageReader reader(kj::arrayPtr(&segment, 1));
    const auto root = reader.getRoot<wire::Frame>();
    if (root.getOperation() >= names.size()) return garbage;
    return fmt::format("{} of {} bytes{}", names[root.getOperation()], root.getExtent(),
                       root.getRounded() ? " as bf16" : "");
  } catch (const kj::Exception&) {
    return garbage;
  }
}

}  // namespace troupe::collective::tcp
