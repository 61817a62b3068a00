#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

struct evp_md_ctx_st;

namespace troupe::run {

using Bytes = std::vector<std::byte>;
using ByteView = std::span<const std::byte>;

inline ByteView bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

inline std::string_view text_of(ByteView bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

/// In lower-case hexadecimal, as sha256sum prints it.
std::string sha256(ByteView bytes);

/// The same, of bytes that come in parts.
class Sha256 {
 public:
  Sha256();
  void add(ByteView bytes);
  std::string finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> state_;
};

std::string to_hex(ByteView bytes);

}  // namespace troupe::run
