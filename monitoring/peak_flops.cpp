#include "monitoring/peak_flops.hpp"

#include <algorithm>
#include <string_view>

namespace troupe::monitoring {
namespace {

struct Card {
  std::string_view name;  ///< Whole, since a variant or a MIG instance has another peak.
  double teraflops;       ///< With sums in f32, which halves a GeForce's.
};

constexpr Card known_cards[] = {
    {"NVIDIA A10", 125},
    {"NVIDIA A30", 165},
    {"NVIDIA A40", 150},
    {"NVIDIA A100-PCIE-40GB", 312},
    {"NVIDIA A100 80GB PCIe", 312},
    {"NVIDIA A100-SXM4-40GB", 312},
    {"NVIDIA A100-SXM4-80GB", 312},
    {"NVIDIA L4", 121},
    {"NVIDIA L40", 181},
    {"NVIDIA L40S", 362},
    {"NVIDIA H100 PCIe", 756},
    {"NVIDIA H100 NVL", 835},
    {"NVIDIA H100 80GB HBM3", 989},
    {"NVIDIA H200 NVL", 835},
    {"NVIDIA H200", 989},
    {"NVIDIA GH200 480GB", 989},
    {"NVIDIA B200", 2250},
    {"NVIDIA RTX A6000", 155},
    {"NVIDIA RTX 6000 Ada Generation", 364},
    {"NVIDIA GeForce RTX 3090", 71},
    {"NVIDIA GeForce RTX 4090", 165},
    {"NVIDIA GeForce RTX 5090", 210},
};

}  // namespace

double peak_flops(const std::map<std::string, std::string>& devices) {
  double teraflops = 0;
  for (const auto& [identity, name] : devices) {
    const Card* const card = std::ranges::find(known_cards, name, &Card::name);
    if (card == std::end(known_cards)) return 0;
    teraflops += card->teraflops;
  }
  return 1e12 * teraflops;
}

}  // namespace troupe::monitoring
