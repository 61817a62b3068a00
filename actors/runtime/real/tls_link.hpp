#pragma once

// Links over TLS 1.3, whose pre-shared key is the SHA-256 of the token; no certificate is ever accepted. A frame is its
// length, in four little-endian bytes, and then its bytes.

#include <asio/io_context.hpp>

#include "actors/runtime/environment.hpp"

namespace troupe::actors {

/// One thread must run `context`.
std::unique_ptr<Listener> listen_for_tls(asio::io_context& context, const Endpoint& endpoint, const std::string& token);

std::shared_ptr<Link> dial_tls(asio::io_context& context, const Endpoint& endpoint, const std::string& token,
                               LinkOwner owner);

}  // namespace troupe::actors
