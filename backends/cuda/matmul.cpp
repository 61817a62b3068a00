// cuBLASLt is column-major, so it is asked for the transposed product: result^T = b^T a^T.

#include "backends/cuda/matmul.hpp"

#include <fmt/format.h>

#include <array>
#include <numeric>

#include "backends/cuda/thin_product.hpp"

namespace troupe::cuda {
namespace {

constexpr std::size_t most_product_scratch = std::size_t{32} << 20;

template <class Object, class Attribute, class T>
void set(cublasStatus_t (*setter)(Object*, Attribute, const void*, std::size_t), const std::shared_ptr<Object>& object,
         Attribute attribute, T value) {
  check(setter(object.get(), attribute, static_cast<const void*>(&value),
               sizeof value));  // NOLINT(bugprone-sizeof-expression): pointers too.
}

cudaDataType_t type_of(DType dtype) {
  // By DType: boolean, u8, i32, bf16, f32. The bytes of a product are signed.
  constexpr cudaDataType_t types[] = {CUDA_R_8I, CUDA_R_8I, CUDA_R_32I, CUDA_R_16BF, CUDA_R_32F};
  return types[static_cast<std::size_t>(dtype)];
}

cudaDataType_t type_of(const Matmul& op, const View& factor, int which) {
  if (!op.fp8 || factor.dtype != DType::u8) return type_of(factor.dtype);
  return (*op.fp8)[which] == Fp8::e4m3 ? CUDA_R_8F_E4M3 : CUDA_R_8F_E5M2;
}

struct Matrix {
  Owned<cublasLtMatrixLayout_t> layout;
  cublasOperation_t operation;
  std::uint32_t alignment;

  Matrix(const View& view, cudaDataType_t type) {
    const auto [row_major, leading] = *MatrixLayout::of(view);
    const std::int64_t rows = view.shape[view.rank() - 2];
    const std::int64_t columns = view.shape.back();
    layout = own(cublasLtMatrixLayoutCreate, cublasLtMatrixLayoutDestroy, type, row_major ? columns : rows,
                 row_major ? rows : columns, leading);
    operation = row_major ? CUBLAS_OP_N : CUBLAS_OP_T;
    alignment = alignment_of(view);
    if (view.rank() == 3 && view.shape[0] > 1) {
      set(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
          static_cast<std::int32_t>(view.shape[0]));
      set(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, view.strides[0]);
      alignment = std::gcd(alignment, view.strides[0] * size_of(view.dtype));
    }
  }
};

class Product {
 public:
  Product(const Matmul& op, const Operands& operands, Context& context)
      : op_(op),
        integers_(operands.outputs[0].dtype == DType::i32),
        stream_(context.stream()),
        handle_(context.remembered<cublasLtContext>("cuBLASLt", [] { return own(cublasLtCreate, cublasLtDestroy); })),
        scaled_(op.fp8 && operands.inputs[0].dtype == DType::u8),
        a_(operands.inputs[0], type_of(op, operands.inputs[0], 0)),
        b_(operands.inputs[1], type_of(op, operands.inputs[1], 1)),
        result_(operands.outputs[0], type_of(operands.outputs[0].dtype)) {
    set(cublasLtMatmulDescSetAttribute, description_, CUBLASLT_MATMUL_DESC_TRANSA, b_.operation);
    set(cublasLtMatmulDescSetAttribute, description_, CUBLASLT_MATMUL_DESC_TRANSB, a_.operation);
    if (op.bias) {
      set(cublasLtMatmulDescSetAttribute, description_, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
      // Until a run, only the alignment of this pointer matters.
      set(cublasLtMatmulDescSetAttribute, description_, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
          std::uintptr_t{alignment_of(operands.inputs[2])});
    }
    // cuBLASLt rounds a sum in bf16 otherwise when it is in place, and whether it is depends on the plan of memory.
    if (op.addend && operands.outputs[0].dtype == DType::bf16 && (context.deterministic() || operands.reproducible))
      bytes_added_in_place_ = operands.outputs[0].type().bytes();
    // Tensor cores keep about 14 bits of a sum of FP8 products. Over 16,384 terms that errs by 0.3%, far less than the
    // factors' rounding. A weight's gradient sums over all rows, however many, so it is moved to f32 on the way.
    if (scaled_ && operands.outputs[0].dtype == DType::bf16)
      set(cublasLtMatmulDescSetAttribute, description_, CUBLASLT_MATMUL_DESC_FAST_ACCUM, std::int8_t{1});
    set_preference(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, most_product_scratch);
    set_preference(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, b_.alignment);
    set_preference(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, a_.alignment);
    set_preference(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
                   op.addend ? std::min(alignment_of(operands.inputs.back()), result_.alignment) : result_.alignment);
    set_preference(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, result_.alignment);
    if (operands.outputs[0].dtype == DType::bf16) {  // Partial sums stay in f32.
      set_preference(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    }
  }

  std::vector<cublasLtMatmulHeuristicResult_t> algorithms() const {
    std::vector<cublasLtMatmulHeuristicResult_t> found(8);
    int count = 0;
    check(cublasLtMatmulAlgoGetHeuristic(handle_.get(), description_.get(), b_.layout.get(), a_.layout.get(),
                                         result_.layout.get(), result_.layout.get(), preference_.get(),
                                         static_cast<int>(found.size()), found.data(), &count));
    found.resize(count);
    return found;
  }

  void run(const cublasLtMatmulHeuristicResult_t& algorithm, const Addresses& at) const {
    if (op_.bias) set(cublasLtMatmulDescSetAttribute, description_, CUBLASLT_MATMUL_DESC_BIAS_POINTER, at.inputs[2]);
    if (scaled_) {
      const auto scales = at.inputs.subspan(ScaledMatmul(op_).first_scale());
      set(cublasLtMatmulDescSetAttribute, description_, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, scales[0]);
      set(cublasLtMatmulDescSetAttribute, description_, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, scales[1]);
    }
    void* addend = op_.addend ? at.inputs.back() : at.outputs[0];
    if (bytes_added_in_place_ > 0 && addend != at.outputs[0]) {
      check(cudaMemcpyAsync(at.outputs[0], addend, bytes_added_in_place_, cudaMemcpyDeviceToDevice, stream_));
      addend = at.outputs[0];
    }
    const float alpha = 1;
    const float beta = op_.addend ? 1 : 0;
    const std::int32_t one = 1;
    const std::int32_t zero = 0;
    check(cublasLtMatmul(handle_.get(), description_.get(), integers_ ? static_cast<const void*>(&one) : &alpha,
                         at.inputs[1], b_.layout.get(), at.inputs[0], a_.layout.get(),
                         integers_ ? static_cast<const void*>(&zero) : &beta, addend, result_.layout.get(),
                         at.outputs[0], result_.layout.get(), &algorithm.algo, at.scratch, algorithm.workspaceSize,
                         stream_));
  }

 private:
  template <class T>
  void set_preference(cublasLtMatmulPreferenceAttributes_t attribute, T value) const {
    set(cublasLtMatmulPreferenceSetAttribute, preference_, attribute, value);
  }

  Matmul op_;
  bool integers_;
  cudaStream_t stream_;
  Owned<cublasLtHandle_t> handle_;
  bool scaled_;
  std::size_t bytes_added_in_place_ = 0;
  Matrix a_;
  Matrix b_;
  Matrix result_;
  // f32 means f32: no rounding to TF32.
  Owned<cublasLtMatmulDesc_t> description_ =
      own(cublasLtMatmulDescCreate, cublasLtMatmulDescDestroy, integers_ ? CUBLAS_COMPUTE_32I : CUBLAS_COMPUTE_32F,
          integers_ ? CUDA_R_32I : CUDA_R_32F);
  Owned<cublasLtMatmulPreference_t> preference_ = own(cublasLtMatmulPreferenceCreate, cublasLtMatmulPreferenceDestroy);
};

}  // namespace

Candidates algorithms_for(const Matmul& op, const Operands& operands, Context& context) {
  const Product product(op, operands, context);
  Candidates candidates;
  for (const auto& algorithm : product.algorithms()) {
    candidates.emplace_back(
        [=] { return Kernel{[=](const Addresses& at) { product.run(algorithm, at); }, algorithm.workspaceSize}; });
  }
  return candidates;
}

Kernel matmul(const Matmul& op, const Operands& operands, Context& context) {
  if (is_thin(operands)) return thin_product(op, operands, context);
  return fastest(op, operands, "", context, [&] { return algorithms_for(op, operands, context); });
}

Kernel scaled_matmul(const ScaledMatmul& op, const Operands& operands, Context& context) {
  const cudaDeviceProp& gpu = context.properties();
  if ((10 * gpu.major) + gpu.minor < 89) {
    throw InputError(fmt::format(
        R"({} has no FP8, which needs compute capability 8.9 or later; set train.precision = "bf16")", gpu.name));
  }
  const auto [a, b] = op.product.fp8.value();
  const std::string formats = fmt::format("formats {} {}", fmt::underlying(a), fmt::underlying(b));
  return fastest(op, operands, formats, context, [&] { return algorithms_for(op.product, operands, context); });
}

// With b's rows as columns, this is the one layout in which cuBLASLt has integer kernels: the first factor transposed.
Kernel int8_matmul(const Int8Matmul& op, const Operands& operands, Context& context) {
  ensure(op.tiled, "an int8 product on a GPU is tiled");
  Operands factors = operands;
  factors.inputs[1] = factors.inputs[1].permuted(std::array{1, 0});
  return fastest(op, operands, "", context, [&] { return algorithms_for(Matmul(), factors, context); });
}

}  // namespace troupe::cuda
