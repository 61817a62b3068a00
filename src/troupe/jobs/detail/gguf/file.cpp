#include "troupe/jobs/detail/gguf/file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "troupe/core/detail/partial_file.hpp"
#include "troupe/core/error.hpp"
#include "troupe/store/detail/floats.hpp"

namespace troupe::detail::gguf {
namespace {

constexpr std::uint64_t alignment = 32;
constexpr float largest_f16 = 65504;

static_assert(std::endian::native == std::endian::little);

class Output {
 public:
  explicit Output(const std::filesystem::path& file) : partial_(file) {}

  template <class Number>
    requires std::is_trivially_copyable_v<Number>
  void put(const Number& value) {
    put_bytes(std::as_bytes(std::span(&value, 1)));
  }

  void put(const std::string& text) {
    put<std::uint64_t>(text.size());
    put_bytes(std::as_bytes(std::span(text)));
  }

  void put_bytes(std::span<const std::byte> bytes) {
    waiting_.insert(waiting_.end(), bytes.begin(), bytes.end());
    size_ += bytes.size();
    if (waiting_.size() >= 1 << 20) flush();
  }

  void align() {
    while (size_ % alignment != 0) put<char>(0);
  }

  std::uint64_t size() const { return size_; }

  void publish() {
    flush();
    partial_.publish();
  }

 private:
  void flush() {
    partial_.append(waiting_);
    waiting_.clear();
  }

  PartialFile partial_;
  std::vector<std::byte> waiting_;
  std::uint64_t size_ = 0;
};

template <class T>
constexpr std::uint32_t type_code = std::is_same_v<T, std::uint32_t>  ? 4
                                    : std::is_same_v<T, std::int32_t> ? 5
                                    : std::is_same_v<T, float>        ? 6
                                    : std::is_same_v<T, bool>         ? 7
                                    : std::is_same_v<T, std::string>  ? 8
                                                                      : 9;

template <class T>
void put_value(Output& out, const T& value) {
  out.put(value);
}

template <class T>
void put_value(Output& out, const std::vector<T>& values) {
  out.put(type_code<T>);
  out.put<std::uint64_t>(values.size());
  for (const T& value : values) out.put(value);
}

/// Each value is `scale`, an f16, times its code.
struct Block {
  std::uint16_t scale;
  std::array<std::int8_t, block_length> codes;
};

Block quantized(std::span<const float> values) {
  float largest = 0;
  for (const float value : values) largest = std::max(largest, std::abs(value));
  const float scale = largest / 127;
  const float inverse = std::isnormal(scale) ? 1 / scale : 0;
  Block block{.scale = f16_bits(scale)};
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double code = values[i] * inverse;
    block.codes[i] = static_cast<std::int8_t>(code + std::copysign(0.5, code));
  }
  return block;
}

void put_row(Output& out, const TensorSource& tensor, std::span<const float> row) {
  const bool has_f16 = tensor.type == Type::f16 || tensor.type == Type::q8_0;
  const float limit = has_f16 ? largest_f16 : std::numeric_limits<float>::max();
  if (const auto bad = std::ranges::find_if(row, [&](float x) { return !(std::abs(x) <= limit); }); bad != row.end()) {
    throw InputError(fmt::format(
        "the tensor {} holds {}, {}", tensor.name, *bad,
        std::isfinite(*bad) ? "which is beyond the range of f16; export it as bf16" : "so the model is damaged"));
  }
  if (tensor.type == Type::f32) return out.put_bytes(std::as_bytes(row));
  if (tensor.type == Type::q8_0) {
    for (std::size_t at = 0; at < row.size(); at += block_length) out.put(quantized(row.subspan(at, block_length)));
    return;
  }
  std::vector<std::uint16_t> halves(row.size());
  std::ranges::transform(row, halves.begin(), tensor.type == Type::f16 ? f16_bits : bf16_bits);
  out.put_bytes(std::as_bytes(std::span(halves)));
}

/// With the padding behind it.
std::uint64_t bytes_of(const TensorSource& tensor) {
  const std::uint64_t count = element_count(tensor.shape);
  const std::uint64_t bytes =
      tensor.type == Type::q8_0 ? count / block_length * sizeof(Block) : count * (tensor.type == Type::f32 ? 4 : 2);
  return (bytes + alignment - 1) / alignment * alignment;
}

void put_header(Output& out, const Metadata& metadata, std::span<const TensorSource> tensors) {
  out.put(std::array{'G', 'G', 'U', 'F'});
  out.put<std::uint32_t>(3);
  out.put<std::uint64_t>(tensors.size());
  out.put<std::uint64_t>(metadata.size());
  for (const auto& [key, value] : metadata) {
    out.put(key);
    std::visit([&]<class T>(const T& held) { out.put(type_code<T>), put_value(out, held); }, value);
  }
  for (std::uint64_t offset = 0; const TensorSource& tensor : tensors) {
    out.put(tensor.name);
    out.put<std::uint32_t>(tensor.shape.size());
    std::for_each(tensor.shape.rbegin(), tensor.shape.rend(), [&](std::int64_t size) { out.put(size); });
    out.put(tensor.type);
    out.put(offset);
    offset += bytes_of(tensor);
  }
  out.align();
}

}  // namespace

void write_file(const std::filesystem::path& file, const Metadata& metadata, std::span<const TensorSource> tensors) {
  Output out(file);
  put_header(out, metadata, tensors);
  for (const TensorSource& tensor : tensors) {
    const std::uint64_t begin = out.size();
    tensor.copy([&](std::span<const float> row) { put_row(out, tensor, row); });
    out.align();
    ensure(out.size() == begin + bytes_of(tensor), "a tensor's rows fill its shape");
  }
  out.publish();
}

}  // namespace troupe::detail::gguf
