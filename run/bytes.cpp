#include "run/bytes.hpp"

#include <fmt/format.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include <array>

#include "troupe/core/error.hpp"

namespace troupe::run {

std::string sha256(ByteView bytes) {
  Sha256 sum;
  sum.add(bytes);
  return sum.finish();
}

Sha256::Sha256() : state_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  detail::ensure(state_ && EVP_DigestInit(state_.get(), EVP_sha256()) == 1, "OpenSSL begins a checksum");
}

void Sha256::add(ByteView bytes) {
  detail::ensure(EVP_DigestUpdate(state_.get(), bytes.data(), bytes.size()) == 1, "OpenSSL adds to a checksum");
}

std::string Sha256::finish() {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  detail::ensure(EVP_DigestFinal(state_.get(), digest.data(), nullptr) == 1, "OpenSSL ends a checksum");
  return to_hex(std::as_bytes(std::span(digest)));
}

std::string to_hex(ByteView bytes) {
  std::string hex;
  for (const std::byte byte : bytes) hex += fmt::format("{:02x}", std::to_integer<int>(byte));
  return hex;
}

}  // namespace troupe::run
