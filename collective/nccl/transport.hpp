#pragma once

#include "collective/communicator.hpp"

/// The CUDA module's way in to communicators for a GPU's memory.
extern "C" void troupe_make_nccl_transport(const troupe::collective::TransportOptions& options,
                                           std::unique_ptr<troupe::collective::Transport>& transport);
