#pragma once

#include <cublasLt.h>
#include <cuda_runtime_api.h>
#include <cudnn_graph.h>
#include <nvrtc.h>

#include <source_location>

namespace troupe::cuda {

/// Each throws an Error that names the library, its message and the call, unless that call succeeded.
void check(cudaError_t status, std::source_location where = std::source_location::current());
void check(cublasStatus_t status, std::source_location where = std::source_location::current());
void check(cudnnStatus_t status, std::source_location where = std::source_location::current());
void check(nvrtcResult status, std::source_location where = std::source_location::current());

}  // namespace troupe::cuda
