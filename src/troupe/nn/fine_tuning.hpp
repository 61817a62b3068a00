#pragma once

// Starting from another model's weights. Tensors are chosen by patterns for their names: `*` stands for any text, a
// name also covers all below it, and a leading `!` takes back what earlier patterns chose.

#include <utility>
#include <vector>

#include "troupe/nn/module.hpp"
#include "troupe/ops/packing.hpp"
#include "troupe/store/weights.hpp"

namespace troupe::nn {

struct LoadOptions {
  /// How names begin in the file, and how in the module. The first pair that fits a name is taken.
  std::vector<std::pair<std::string, std::string>> rename;

  std::vector<std::string> fresh;   ///< The module's tensors that are not loaded, such as a new head.
  std::vector<std::string> ignore;  ///< The file's tensors, after renaming, that the module need not have.
};

/// Makes a module start from these weights, which are read when they are first used. A tensor that is missing,
/// misshapen or left over is an InputError that names it, and nothing has changed.
void load_weights(const Module& module, const safetensors::Weights& weights, const LoadOptions& options = {});

struct LoraOptions {
  std::vector<std::string> match;  ///< The matrices to adapt. Parameters of other shapes are passed over.
  std::int64_t rank = 8;
  double alpha = 8;
  bool transposed = false;  ///< The matrices are [in, out], as GPT-2's are.
  double dropout = 0;       ///< Of what enters an adapter, in training.
};

/// LoRA (Hu et al., 2021). Freezes the module, and has its layers see each chosen "x.weight" plus alpha / rank times
/// the product of the new parameters "x.lora_B.weight" [out, rank], which starts at zero, and "x.lora_A.weight" [rank,
/// in]. `linear` and `matmul` never form that sum: they take the adapter as a thin path beside the matrix.
void add_lora(const Module& module, const LoraOptions& options);

/// Has a job keep the chosen matrices packed, as far as they are frozen and their size is a multiple of 64. With LoRA
/// that is QLoRA (Dettmers et al., 2023). Files still hold the values as they were.
void pack_frozen(const Module& module, const std::vector<std::string>& match, Packing packing);

/// Adds each adapter to its matrix and removes it, which leaves a plain model that computes the same. What was frozen
/// stays so.
void merge_lora(const Module& module);

}  // namespace troupe::nn
