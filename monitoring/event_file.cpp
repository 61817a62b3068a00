// An event file is a row of TFRecords, each an Event in protobuf's wire format. The field numbers are those of
// TensorBoard's event.proto and summary.proto.

#include "monitoring/event_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <utility>

namespace troupe::monitoring {
namespace {

constexpr std::string_view event_file_stem = "events.out.tfevents.troupe.";

constexpr auto castagnoli = [] {
  std::array<std::uint32_t, 256> table{};
  for (std::uint32_t byte = 0; byte < table.size(); ++byte) {
    table[byte] = byte;
    for (int bit = 0; bit < 8; ++bit) table[byte] = (table[byte] >> 1) ^ ((table[byte] & 1) * 0x82f63b78);
  }
  return table;
}();

std::uint32_t masked_crc32c(std::string_view bytes) {
  std::uint32_t crc = ~std::uint32_t{0};
  for (const char byte : bytes) crc = (crc >> 8) ^ castagnoli[(crc ^ static_cast<unsigned char>(byte)) & 0xff];
  return std::rotr(~crc, 15) + 0xa282ead8;
}

template <class Number>
void append_fixed(std::string& out, Number value) {
  static_assert(std::endian::native == std::endian::little);
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

/// A protobuf message, built field by field.
class Proto {
 public:
  Proto& integer(int field, std::uint64_t value) { return key(field, 0).varint(value); }
  Proto& real(int field, double value) { return key(field, 1).fixed(value); }
  Proto& real(int field, float value) { return key(field, 5).fixed(value); }
  Proto& text(int field, std::string_view value) { return key(field, 2).varint(value.size()).raw(value); }
  Proto& message(int field, const Proto& value) { return text(field, value.bytes_); }

  void append_as_record(std::string& out) const {
    append_fixed(out, std::uint64_t{bytes_.size()});
    append_fixed(out, masked_crc32c(std::string_view(out).substr(out.size() - sizeof(std::uint64_t))));
    out += bytes_;
    append_fixed(out, masked_crc32c(bytes_));
  }

 private:
  Proto& key(int field, int wire_type) { return varint((field << 3) | wire_type); }

  Proto& varint(std::uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes_ += static_cast<char>(value | 0x80);
    bytes_ += static_cast<char>(value);
    return *this;
  }

  Proto& fixed(auto value) {
    append_fixed(bytes_, value);
    return *this;
  }

  Proto& raw(std::string_view bytes) {
    bytes_ += bytes;
    return *this;
  }

  std::string bytes_;
};

namespace field {
constexpr int wall_time = 1, step = 2, file_version = 3, summary = 5, session_log = 7;  // Of an Event,
constexpr int value = 1;                                                                // a Summary,
constexpr int tag = 1, simple_value = 2;                                                // its Value,
constexpr int status = 1;                                                               // and a SessionLog.
}  // namespace field

/// Tells a TensorBoard that is already running to forget what it has read.
void append_opening(std::string& out, double time) {
  constexpr int start = 1;
  Proto().real(field::wall_time, time).text(field::file_version, "brain.Event:2").append_as_record(out);
  Proto()
      .real(field::wall_time, time)
      .message(field::session_log, Proto().integer(field::status, start))
      .append_as_record(out);
}

}  // namespace

void EventFile::add(const LogEntry& entry) {
  if (std::holds_alternative<LogEntry::Members>(entry.event)) return;
  if (written_ == 0 && unwritten_.empty()) append_opening(unwritten_, entry.time);

  Proto summary;
  const auto scalar = [&](std::string_view tag, double value) {
    summary.message(field::value, Proto().text(field::tag, tag).real(field::simple_value, static_cast<float>(value)));
  };
  if (const auto* const stepped = std::get_if<LogEntry::Stepped>(&entry.event)) {
    scalar("train/loss", stepped->result.loss);
    scalar("train/lr", stepped->result.learning_rate);
    scalar("train/grad_norm", stepped->result.gradient_norm);
    scalar("train/workers", stepped->workers);
    for (const auto& [name, value] : stepped->figures) scalar("train/" + name, value);
  } else {
    for (const auto& [name, score] : std::get<Scores>(entry.event)) scalar("valid/" + name, score);
  }
  Proto()
      .real(field::wall_time, entry.time)
      .integer(field::step, entry.step.number)
      .message(field::summary, summary)
      .append_as_record(unwritten_);
}

void EventFile::flush(bool complete) {
  if (!unwritten_.empty()) {
    disk_.make_folder(folder_);
    disk_.write(file_, written_, bytes_of(unwritten_));
    written_ += std::exchange(unwritten_, {}).size();
  }
  if (complete && !published_) publish();
}

/// Files are read in the order of their names. An earlier one is emptied and never removed, since a reader that finds
/// its file gone does not move on.
void EventFile::publish() {
  std::uint64_t newest = 0;
  for (const std::string& name : disk_.list(folder_)) {
    if (!name.starts_with(event_file_stem)) continue;
    std::uint64_t number = 0;
    std::from_chars(name.data() + event_file_stem.size(), name.data() + name.size(), number);
    newest = std::max(newest, number);
    if (disk_.size(folder_ / name) > 0U) disk_.write(folder_ / name, 0, {});
  }
  if (written_ == 0) return;
  const auto name = folder_ / fmt::format("{}{:06}", event_file_stem, newest + 1);
  disk_.rename(file_, name);
  file_ = name;
  published_ = true;
}

}  // namespace troupe::monitoring
