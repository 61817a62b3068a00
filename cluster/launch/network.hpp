#pragma once

// Questions to this machine's network.

#include <chrono>
#include <span>
#include <string>
#include <system_error>
#include <vector>

#include "actors/runtime/endpoint.hpp"

namespace troupe::cluster {

/// The IP address of a network interface, IPv4 if it has one. Throws an InputError that lists those that have one.
std::string address_of_interface(const std::string& name);

/// The address by which machines on the way to the IP address `peer` reach this one. If `peer` is this machine's
/// loopback, it is that of the first other interface that is up, and loopback only where there is none.
std::string address_towards(const std::string& peer);

/// Tries a TCP connection to each, all at once, and returns what became of them.
std::vector<std::error_code> knock(std::span<const actors::Endpoint> endpoints, std::chrono::milliseconds deadline);

}  // namespace troupe::cluster
