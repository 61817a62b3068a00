// Turns a message into a Cap'n Proto frame and back, by walking its struct and the schema side by side.

#include "actors/messages.hpp"

#include <capnp/dynamic.h>
#include <capnp/message.h>
#include <capnp/serialize.h>

#include <cstring>

#include "actors/messages.capnp.h"
#include "troupe/core/error.hpp"

namespace troupe::actors {
namespace {

using capnp::DynamicList;
using capnp::DynamicStruct;
using capnp::DynamicValue;

struct Anything {
  template <class T>
  operator T() const;
};

template <class T, class... Fields>
constexpr std::size_t count_fields() {
  if constexpr (!std::is_aggregate_v<T>) {
    return std::tuple_size_v<T>;
  } else if constexpr (requires { T{Fields{}..., Anything{}}; }) {
    return count_fields<T, Fields..., Anything>();
  } else {
    return sizeof...(Fields);
  }
}

// clang-format off
template <class T>
auto fields_of(T& value) {
  constexpr std::size_t count = count_fields<std::remove_const_t<T>>();
  if constexpr (count == 0) { return std::tie(); }
  else if constexpr (count == 1) { auto& [a] = value; return std::tie(a); }
  else if constexpr (count == 2) { auto& [a, b] = value; return std::tie(a, b); }
  else if constexpr (count == 3) { auto& [a, b, c] = value; return std::tie(a, b, c); }
  else if constexpr (count == 4) { auto& [a, b, c, d] = value; return std::tie(a, b, c, d); }
  else if constexpr (count == 5) { auto& [a, b, c, d, e] = value; return std::tie(a, b, c, d, e); }
  else if constexpr (count == 6) { auto& [a, b, c, d, e, f] = value; return std::tie(a, b, c, d, e, f); }
  else if constexpr (count == 7) { auto& [a, b, c, d, e, f, g] = value; return std::tie(a, b, c, d, e, f, g); }
  else if constexpr (count == 8) { auto& [a, b, c, d, e, f, g, h] = value; return std::tie(a, b, c, d, e, f, g, h); }
  else if constexpr (count == 9) { auto& [a, b, c, d, e, f, g, h, i] = value;
                                   return std::tie(a, b, c, d, e, f, g, h, i); }
  else if constexpr (count == 10) { auto& [a, b, c, d, e, f, g, h, i, j] = value;
                                    return std::tie(a, b, c, d, e, f, g, h, i, j); }
  else { auto& [a, b, c, d, e, f, g, h, i, j, k] = value; return std::tie(a, b, c, d, e, f, g, h, i, j, k); }
}
// clang-format on

/// Calls `visit` with each field of the schema and its twin.
template <class T, class Visit>
void pair_fields(capnp::StructSchema schema, T& value, const Visit& visit) {
  const auto fields = schema.getFields();
  detail::ensure(fields.size() == count_fields<std::remove_const_t<T>>(), "a message has the fields of its schema");
  unsigned index = 0;
  std::apply([&](auto&... twins) { (visit(fields[index++], twins), ...); }, fields_of(value));
}

template <class T>
concept Numbered = std::is_same_v<T, Step> || std::is_same_v<T, Slot>;

/// `parent` is a struct and `key` one of its fields, or it is a list and `key` an index.
template <class Parent, class Key, class T>
void write(Parent parent, Key key, capnp::Type type, const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    parent.set(key, value);
  } else if constexpr (std::is_enum_v<T>) {
    parent.set(key, capnp::DynamicEnum(type.asEnum(), static_cast<std::uint16_t>(value)));
  } else if constexpr (Numbered<T>) {
    parent.set(key, value.number);
  } else if constexpr (std::is_same_v<T, Duration>) {
    parent.set(key, value.count());
  } else if constexpr (std::is_same_v<T, std::string> || std::is_same_v<T, Bytes>) {
    const auto* const bytes = reinterpret_cast<const kj::byte*>(value.data());
    if (type.isText()) return parent.set(key, capnp::Text::Reader(reinterpret_cast<const char*>(bytes), value.size()));
    parent.set(key, capnp::Data::Reader(bytes, value.size()));
  } else if constexpr (std::ranges::range<T>) {
    auto list = parent.init(key, value.size()).template as<DynamicList>();
    unsigned index = 0;
    for (const auto& element : value) write(list, index++, type.asList().getElementType(), element);
  } else {
    DynamicStruct::Builder child;
    if constexpr (std::is_same_v<Parent, DynamicList::Builder>) {
      child = parent[key].template as<DynamicStruct>();
    } else {
      child = parent.init(key).template as<DynamicStruct>();
    }
    pair_fields(child.getSchema(), value, [&](auto field, auto& twin) { write(child, field, field.getType(), twin); });
  }
}

template <class T>
void read(const DynamicValue::Reader& source, T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    value = source.as<T>();
  } else if constexpr (std::is_enum_v<T>) {
    if (source.as<capnp::DynamicEnum>().getEnumerant() == nullptr) throw Error("an enum is out of range");
    value = static_cast<T>(source.as<capnp::DynamicEnum>().getRaw());
  } else if constexpr (Numbered<T>) {
    read(source, value.number);
  } else if constexpr (std::is_same_v<T, Duration>) {
    value = Duration(source.as<std::int64_t>());
  } else if constexpr (std::is_same_v<T, std::string> || std::is_same_v<T, Bytes>) {
    const auto bytes = source.as<capnp::Data>();
    const auto* const first = reinterpret_cast<const T::value_type*>(bytes.begin());
    value.assign(first, first + bytes.size());
  } else if constexpr (requires { typename T::mapped_type; }) {
    std::vector<std::pair<typename T::key_type, typename T::mapped_type>> entries;
    read(source, entries);
    value = T(entries.begin(), entries.end());
  } else if constexpr (std::ranges::range<T>) {
    for (const auto element : source.as<DynamicList>()) read(element, value.emplace_back());
  } else {
    const auto parent = source.as<DynamicStruct>();
    pair_fields(parent.getSchema(), value, [&](auto field, auto& twin) { read(parent.get(field), twin); });
  }
}

template <std::size_t... Index>
Message blank_message(std::size_t index, std::index_sequence<Index...> /*all*/) {
  Message message;
  ((index == Index ? void(message.emplace<Index>()) : void()), ...);
  return message;
}

}  // namespace

Bytes encode(const Message& message) {
  capnp::MallocMessageBuilder builder(64);
  const auto root = builder.initRoot<DynamicStruct>(capnp::Schema::from<schema::Message>());
  const auto field = root.getSchema().getUnionFields()[message.index()];
  std::visit([&](const auto& alternative) { write(root, field, field.getType(), alternative); }, message);

  Bytes frame(capnp::computeSerializedSizeInWords(builder) * sizeof(capnp::word));
  detail::ensure(frame.size() <= Link::max_frame, "a message fits in a frame");
  kj::ArrayOutputStream stream({reinterpret_cast<kj::byte*>(frame.data()), frame.size()});
  capnp::writeMessage(stream, builder);
  return frame;
}

std::optional<Message> decode(ByteView frame) {
  if (frame.empty() || frame.size() % sizeof(capnp::word) != 0) return std::nullopt;
  const kj::ArrayPtr words(reinterpret_cast<const capnp::word*>(frame.data()), frame.size() / sizeof(capnp::word));
  try {
    // The limit keeps a small frame from unfolding into a large message, by pointing at the same bytes many times.
    capnp::FlatArrayMessageReader reader(words, {.traversalLimitInWords = 2 * words.size()});
    const auto root = reader.getRoot<DynamicStruct>(capnp::Schema::from<schema::Message>());
    KJ_IF_MAYBE (field, root.which()) {
      Message message = blank_message(field->getIndex(), std::make_index_sequence<std::variant_size_v<Message>>());
      std::visit([&](auto& alternative) { read(root.get(*field), alternative); }, message);
      return message;
    }
    return std::nullopt;
  } catch (const std::exception&) {  // Cap'n Proto's exceptions derive from it too.
    return std::nullopt;
  }
}

}  // namespace troupe::actors
