#pragma once

// Every op that a back end needs a kernel for.

#include "troupe/graph/detail/fused.hpp"
#include "troupe/ops/detail/attention.hpp"
#include "troupe/ops/detail/convolution.hpp"
#include "troupe/ops/detail/custom.hpp"
#include "troupe/ops/detail/elementwise.hpp"
#include "troupe/ops/detail/embedding.hpp"
#include "troupe/ops/detail/fp8.hpp"
#include "troupe/ops/detail/indexed.hpp"
#include "troupe/ops/detail/loss.hpp"
#include "troupe/ops/detail/matmul.hpp"
#include "troupe/ops/detail/normalization.hpp"
#include "troupe/ops/detail/pooling.hpp"
#include "troupe/ops/detail/random.hpp"
#include "troupe/ops/detail/reduction.hpp"
