#pragma once

#include "actors/messages.hpp"

namespace troupe::cluster {

/// Meets a coordinator as an agent without workers would, once. Throws an InputError if it refuses this machine or
/// is still loading its job, and an Error if it does not answer.
actors::ClusterInfo request_info(const actors::Endpoint& coordinator, const std::string& token);

}  // namespace troupe::cluster
