#include "backends/cuda/hopper_product.hpp"

#include <cudaTypedefs.h>

#include <bit>

#include "backends/cuda/jit.hpp"

namespace troupe::cuda {
namespace {

using hopper::Factors;

/// Bulk copies want contiguous rows that begin on multiples of 16 bytes.
bool has_aligned_rows(const View& matrix) {
  const auto aligned = [&](std::int64_t elements) { return elements * size_of(matrix.dtype) % 16 == 0; };
  return matrix.strides[1] == 1 && matrix.strides[0] >= matrix.shape[1] && aligned(matrix.strides[0]) &&
         aligned(matrix.offset) && std::ranges::max(matrix.shape) < 1 << 30;
}

View with_rows_as_columns(const View& matrix) { return matrix.permuted(std::array{1, 0}); }

/// For boxes of one line from each of so many rows.
hopper::TensorMap map_of(const View& matrix, void* first, unsigned rows) {
  static const auto encode = [] {  // Through the runtime, so that the module need not link the driver's library.
    void* function = nullptr;
    check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault, nullptr));
    return reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(function);
  }();
  const auto width = static_cast<unsigned>(size_of(matrix.dtype));
  const cuuint64_t sizes[] = {static_cast<cuuint64_t>(matrix.shape[1]), static_cast<cuuint64_t>(matrix.shape[0])};
  const cuuint64_t row_bytes = matrix.strides[0] * width;
  const cuuint32_t box[] = {hopper::line_bytes / width, rows};
  const cuuint32_t steps[] = {1, 1};
  CUtensorMap map{};
  const CUresult status =
      encode(&map, width == 1 ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 2, first, sizes,
             &row_bytes, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
             CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  ensure(status == CUDA_SUCCESS, "bulk copies can read a matrix with aligned rows");
  return std::bit_cast<hopper::TensorMap>(map);
}

const Matmul* product_of(const Fused::Member& member) {
  const auto* const scaled = as<ScaledMatmul>(member.op);
  return scaled != nullptr ? &scaled->product : as<Matmul>(member.op);
}

}  // namespace

std::optional<HopperProduct::Pair> HopperProduct::pair_of(const Fused::Member& member, const Operands& operands) {
  const std::vector<Fused::Place>& inputs = member.inputs;
  Pair pair{Factors::bf16_k_major, inputs[0], inputs[1], inputs[0].view(operands), inputs[1].view(operands)};
  if (pair.b_view.strides[1] == 1) {
    pair.factors = Factors::bf16_n_major;
  } else {
    pair.b_view = with_rows_as_columns(pair.b_view);
  }
  if (const auto* const scaled = as<ScaledMatmul>(member.op)) {
    const auto [a, b] = scaled->product.fp8.value();
    if (b != Fp8::e4m3) return std::nullopt;
    pair.factors = a == Fp8::e4m3 ? Factors::e4m3_e4m3 : Factors::e5m2_e4m3;
    pair.scales = {inputs[scaled->first_scale()], inputs[scaled->first_scale() + 1]};
  }
  return has_aligned_rows(pair.a_view) && has_aligned_rows(pair.b_view) ? std::optional(pair) : std::nullopt;
}

std::optional<HopperProduct> HopperProduct::of(const Fused& fused, const Operands& operands, const Context& context) {
  if (context.properties().major != 9) return std::nullopt;
  HopperProduct product;
  for (const Fused::Member& member : fused.members) {
    const Matmul* const op = product_of(member);
    if (op == nullptr) break;
    const auto pair = pair_of(member, operands);
    if (!pair) return std::nullopt;
    if (op->bias) product.bias = member.inputs[2];
    if (op->addend && product.pairs_.empty()) product.addend = member.inputs.back();
    product.pairs_.push_back(*pair);
  }
  std::vector<Pair>& pairs = product.pairs_;
  std::ranges::sort(pairs, std::greater(),
                    [](const Pair& pair) { return std::pair(pair.scales.size(), pair.line_bytes()); });
  return pairs.size() == 1 || pairs.back().scales.empty() ? std::optional(product) : std::nullopt;
}

ProductSettings HopperProduct::settings(int parts) const {
  ProductSettings settings{.first = pairs_.front().factors, .parts = parts};
  if (pairs_.size() == 1) return settings;
  settings.second = pairs_.back().factors;
  settings.second_slices = static_cast<int>(std::min<std::int64_t>(4, divide_up(pairs_.back().line_bytes(), 32)));
  return settings;
}

hopper::FactorPair HopperProduct::Pair::at(const Addresses& at) const {
  const unsigned rows_of_b = factors == Factors::bf16_n_major ? 64 : hopper::tile_columns / hopper::cluster;
  return {map_of(a_view, a.address(at), hopper::tile_rows), map_of(b_view, b.address(at), rows_of_b),
          static_cast<int>(divide_up(line_bytes(), hopper::line_bytes))};
}

std::function<void(const Addresses&, void*)> HopperProduct::compile(const Source& source, int parts,
                                                                    Context& context) const {
  const void* const kernel = compile_kernel(source, context);
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, sizeof(hopper::Shared)));

  const Pair& first = pairs_.front();
  constexpr std::int64_t cluster_rows = std::int64_t{hopper::cluster} * hopper::tile_rows;
  const std::int64_t rows = first.a_view.shape[0];
  const std::int64_t columns = first.b_view.shape[first.factors == Factors::bf16_n_major ? 1 : 0] / parts;
  const std::int64_t tiles = divide_up(rows, cluster_rows) * divide_up(columns, hopper::tile_columns / parts);
  const std::int64_t clusters =
      std::min<std::int64_t>(tiles, context.properties().multiProcessorCount / hopper::cluster);
  // With 8, the tiles at work make a square. More rows make fewer passes over b, as long as the cache holds them.
  const std::int64_t in_cache = context.properties().l2CacheSize / 4 / (cluster_rows * first.line_bytes());
  const hopper::Product sizes{
      .rows = static_cast<int>(rows), .columns = static_cast<int>(columns), .band = in_cache >= 16 ? 16 : 8};
  return [=, &context, pairs = pairs_](const Addresses& at, void* finisher) {
    hopper::Product product = sizes;
    product.first = pairs.front().at(at);
    if (pairs.size() > 1) product.second = pairs.back().at(at);
    for (int i = 0; const Fused::Place& scale : pairs.front().scales)
      product.scales[i++] = static_cast<const float*>(scale.address(at));
    void* arguments[] = {&product, finisher};
    check(cudaLaunchKernel(kernel, clusters * hopper::cluster, hopper::threads, arguments, sizeof(hopper::Shared),
                           context.stream()));
  };
}

}  // namespace troupe::cuda
