// Turns a message into a Cap'n Proto frame and back, by walking its struct and the schema side by side.

#include "actors/messages.hpp"

#include <capnp/dynamic.h>
#include <capnp/message.h>
#include <capnp/serialize.h>

#include <boost/pfr.hpp>
#include <cstring>

#include "actors/messages.capnp.h"
#include "troupe/core/error.hpp"

namespace troupe::actors {

/// PFR can name the members only of a struct that has linkage.
template <class Key, class Value>
struct MapEntry {
  Key key;
  Value value;
};

namespace {

using capnp::DynamicList;
using capnp::DynamicStruct;
using capnp::DynamicValue;

/// As in "dead_after" to "deadAfter".
std::string in_camel_case(std::string_view name) {
  std::string camel;
  for (std::size_t i = 0; i < name.size(); ++i) {
    camel += name[i] == '_' ? static_cast<char>(std::toupper(name[++i])) : name[i];
  }
  return camel;
}

std::vector<capnp::StructSchema::Field> fields_named(capnp::StructSchema schema,
                                                     std::span<const std::string_view> names) {
  detail::ensure(schema.getFields().size() == names.size(), "a message has the fields of its schema");
  std::vector<capnp::StructSchema::Field> fields;
  for (const std::string_view name : names) fields.push_back(schema.getFieldByName(in_camel_case(name)));
  return fields;
}

/// Calls `visit` with each member of a struct, and the field of the schema that has its name.
template <class T, class Visit>
void pair_fields(capnp::StructSchema schema, T& value, const Visit& visit) {
  if constexpr (!std::is_empty_v<T>) {
    static const auto fields = fields_named(schema, boost::pfr::names_as_array<std::remove_const_t<T>>());
    boost::pfr::for_each_field(value, [&](auto& member, std::size_t index) { visit(fields[index], member); });
  }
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
  } else if constexpr (requires { typename T::mapped_type; }) {
    std::vector<MapEntry<typename T::key_type, typename T::mapped_type>> entries;
    entries.reserve(value.size());
    for (const auto& [name, mapped] : value) entries.push_back({name, mapped});
    write(parent, key, type, entries);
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
    std::vector<MapEntry<typename T::key_type, typename T::mapped_type>> entries;
    read(source, entries);
    for (auto& [key, mapped] : entries) value.emplace(std::move(key), std::move(mapped));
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
