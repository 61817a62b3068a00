#include "run/bytes.hpp"

#include <fmt/format.h>
#include <openssl/sha.h>

#include <array>

namespace troupe::run {

std::string sha256(ByteView bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data());
  return to_hex(std::as_bytes(std::span(digest)));
}

std::string to_hex(ByteView bytes) {
  std::string hex;
  for (const std::byte byte : bytes) hex += fmt::format("{:02x}", std::to_integer<int>(byte));
  return hex;
}

}  // namespace troupe::run
