#include "troupe/train/detail/forward_pass.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "troupe/graph/autodiff.hpp"
#include "troupe/graph/detail/node.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/detail/elementwise.hpp"
#include "troupe/ops/detail/embedding.hpp"
#include "troupe/ops/detail/fp8.hpp"
#include "troupe/ops/detail/packed_weight.hpp"
#include "troupe/ops/detail/random.hpp"
#include "troupe/ops/detail/shaping.hpp"
#include "troupe/ops/elementwise.hpp"

namespace troupe::detail {
namespace {

using Nodes = std::vector<std::shared_ptr<Node>>;

/// A layout in which nothing is known to be trained.
Layout unsorted_layout(const Recipe& recipe) {
  std::vector<Layout::Entry> entries;
  entries.reserve(recipe.variables.size());
  for (const auto& [name, variable] : recipe.variables) {
    entries.push_back({name, variable, variable->momentum || recipe.quantized ? Rule() : recipe.rules.at(name)});
  }
  return {{}, {}, std::move(entries), {}};
}

Tensor laid_out(const Layout::Entry& entry, int slot, std::int64_t offset, Device device) {
  Shape shape = entry.variable->shape;
  if (entry.packing) {
    return as_weight({placeholder(slot, offset, packed_codes(*entry.packing, shape), device),
                      placeholder(slot, entry.scales_offset(), packed_scales(shape), device)},
                     *entry.packing, shape);
  }
  if (entry.channels_last()) std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  const Tensor values = placeholder(slot, offset, {entry.dtype, shape}, device);
  return entry.channels_last() ? channels_first(values) : values;
}

/// With the form in which a frozen parameter takes the least memory and loses no more than it was asked to.
Layout::Entry as_frozen(Layout::Entry entry, bool is_only_read_in_bf16, DType precision) {
  const Variable& variable = *entry.variable;
  const bool is_bf16 = variable.stored_dtype == "BF16";
  if (variable.packing) {
    entry.packing = variable.packing;
    entry.dtype = DType::u8;
  } else if (is_bf16 && variable.shape.size() == 2) {
    entry.dtype = DType::bf16;  // Products and embeddings widen it as they go.
  } else if (is_bf16 || is_only_read_in_bf16) {
    entry.dtype = precision;
  }
  return entry;
}

bool is_cast(const Node& node) {
  const auto* const op = as<Elementwise>(node.op);
  return op != nullptr && op->function == Function::cast;
}

/// The placeholder that a tensor is a view of, or else its own node.
const Node* behind_views(const Tensor& tensor) {
  const Node* node = &node_of(tensor);
  while (as<ViewOp>(node->op) != nullptr) node = &node_of(node->inputs.front());
  return node;
}

/// The placeholders that some op reads without rounding them to bf16 first.
std::unordered_set<const Node*> read_in_f32(const Nodes& nodes) {
  std::unordered_set<const Node*> read;
  for (const auto& node : nodes) {
    const bool copies = is_cast(*node) || as<Embedding>(node->op) != nullptr;
    if (as<ViewOp>(node->op) != nullptr || (copies && node->types.front().dtype == DType::bf16)) continue;
    for (const Tensor& input : node->inputs) read.insert(behind_views(input));
  }
  return read;
}

/// The placeholders that the products in FP8 take their weights from.
std::unordered_set<const Node*> read_in_fp8(const Tensor& loss) {
  std::vector<Tensor> open = choose_fp8_products(loss);
  if (open.empty()) {
    throw InputError(
        fmt::format(R"(train.precision = "fp8" needs layers whose two widths are {} or more and multiples of {}, )"
                    R"(and this model has none before its output layer; set it to "bf16")",
                    fp8_least_width, fp8_multiple));
  }
  std::unordered_set<const Node*> read;
  while (!open.empty()) {
    const Node* const node = behind_views(open.back());
    open.pop_back();
    if (is_cast(*node) || as<Concat>(node->op) != nullptr)
      open.insert(open.end(), node->inputs.begin(), node->inputs.end());
    read.insert(node);
  }
  return read;
}

/// DPO's reference is not: it has to be evaluated as the weights that it is a copy of are.
bool may_be_kept_in_fp8(const Variable& variable) {
  const Shape& shape = variable.shape;
  return shape.size() == 2 && std::gcd(shape[0], shape[1]) % fp8_multiple == 0 && variable.copy_of.empty();
}

/// An entry with its place in the order of a buffer.
struct Ranked {
  std::uint64_t rank = 0;
  std::size_t within = 0;  ///< Among those that are concatenated.
  Layout::Entry entry;
  bool joined = false;
};

using ByPlaceholder = std::map<const Node*, Ranked>;

/// Puts parameters that are concatenated side by side, where the concatenation costs nothing.
void join_concatenated(const Nodes& nodes, ByPlaceholder& entries) {
  for (const auto& node : nodes) {
    if (as<Concat>(node->op) == nullptr || as<Concat>(node->op)->dim != 0) continue;
    std::vector<Ranked*> parts;
    for (const Tensor& input : node->inputs) {
      const auto found = entries.find(&node_of(is_cast(node_of(input)) ? node_of(input).inputs.front() : input));
      if (found != entries.end() && !found->second.joined && std::ranges::count(parts, &found->second) == 0) {
        parts.push_back(&found->second);
      }
    }
    if (parts.size() < node->inputs.size()) continue;
    const std::uint64_t last = std::ranges::max(parts, {}, &Ranked::rank)->rank;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      *parts[i] = {last, i, std::move(parts[i]->entry), true};
      parts[i]->entry.follows = i > 0;
    }
  }
}

std::vector<Layout::Entry> in_order(const Nodes& nodes, ByPlaceholder entries) {
  join_concatenated(nodes, entries);
  std::vector<Ranked> ranked;
  ranked.reserve(entries.size());
  for (auto& [node, each] : entries) ranked.push_back(std::move(each));
  std::ranges::sort(ranked, {}, [](const Ranked& each) { return std::tie(each.rank, each.within, each.entry.name); });
  std::vector<Layout::Entry> sorted;
  sorted.reserve(ranked.size());
  for (Ranked& each : ranked) sorted.push_back(std::move(each.entry));
  return sorted;
}

}  // namespace

Tensor placeholder(int slot, std::int64_t offset, TensorType type, Device device) {
  return apply(Placeholder(slot, offset), {}, std::move(type), device);
}

void bind_variables(Trace& trace, const Layout& layout, Device device) {
  trace.counters = placeholder(slot::batch, 0, RandomCounters::type(), device);
  const auto bind = [&](const Layout::Entry& entry, int slot, std::int64_t offset) {
    trace.bound[entry.variable.get()] = laid_out(entry, slot, offset, device);
  };
  for (const auto& entry : layout.trained) bind(entry, slot::state, entry.offset);
  for (const auto& entry : layout.common()) bind(entry, slot::common, entry.offset - layout.trained_size);
  std::map<std::int64_t, Tensor> scales;
  for (const auto& entry : layout.frozen) {
    bind(entry, slot::frozen, entry.offset);
    if (!entry.in_fp8()) continue;
    const auto scale =
        scales.emplace(entry.fp8_scale, placeholder(slot::frozen, entry.fp8_scale, {DType::f32, {}}, device));
    Tensor& bound = trace.bound[entry.variable.get()];
    bound = Fp8Matrix{bound, scale.first->second}.values();
  }
}

ForwardPass::ForwardPass(const Recipe& recipe, const Layout& layout, const Options& options) {
  const Device device = options.device;
  trace_.training = options.training;
  trace_.samples = options.size.samples;
  trace_.is_packed = static_cast<bool>(recipe.packing);
  bind_variables(trace_, layout, device);

  const auto at = [&](std::size_t byte_offset, const TensorType& type) {
    return placeholder(slot::batch, static_cast<std::int64_t>(byte_offset / size_of(type.dtype)), type, device);
  };
  const BatchLayout batch(recipe, options.size);
  const Tensor inputs = at(batch.inputs, batch.input_type);
  TensorType targets = recipe.target;
  targets.shape.insert(targets.shape.begin(), options.size.samples);
  const bool rounds = is_floating(inputs.dtype()) && !recipe.collection;  // Observations are normalised first.
  output_ = recipe.forward(
      {.inputs = rounds ? cast(inputs, device.default_float) : inputs, .targets = at(BatchLayout::targets, targets)});
  expect(output_.loss.defined() && output_.count.defined() && output_.loss.size() == 1 && output_.count.size() == 1 &&
             is_floating(output_.loss.dtype()),
         "the task's output", "a floating-point sum of losses and their count, both scalars",
         {output_.loss, output_.count});
}

std::vector<Tensor> ForwardPass::gradients_of(std::span<const Layout::Entry> entries) const {
  std::vector<Tensor> values;
  for (const Layout::Entry& entry : entries) values.push_back(value(entry));
  return gradients(output_.loss, values);
}

Tensor ForwardPass::observed(const Layout::Entry& entry) const {
  const auto found = trace_.observed.find(entry.variable.get());
  if (found == trace_.observed.end()) return {};
  const std::vector<Tensor>& all = found->second;
  return all.size() == 1 ? all.front() : std::accumulate(all.begin() + 1, all.end(), all.front()) / all.size();
}

Output trace_example(const Recipe& recipe, std::int64_t samples, bool training, DType precision) {
  return ForwardPass(recipe, unsorted_layout(recipe), {{.default_float = precision}, samples, training}).output();
}

Layout discover_layout(const Recipe& recipe, std::int64_t samples, Device device, bool fp8) {
  Layout unsorted = unsorted_layout(recipe);
  if (recipe.quantized) return unsorted;
  const ForwardPass pass(recipe, unsorted, {device, samples});
  const std::vector<Tensor> gradients = pass.gradients_of(unsorted.unused);
  const Nodes nodes = ancestors(std::span(&pass.output().loss, 1), false);
  const std::unordered_set<const Node*> needs_f32 = read_in_f32(nodes);
  const auto in_fp8 = fp8 ? read_in_fp8(pass.output().loss) : std::unordered_set<const Node*>();

  ByPlaceholder trained;
  ByPlaceholder frozen;
  std::vector<Layout::Entry> statistics;
  std::vector<Layout::Entry> unused;
  for (std::size_t i = 0; const Layout::Entry& entry : unsorted.unused) {
    const Variable& variable = *entry.variable;
    const Node* const node = behind_views(pass.value(entry));
    const Tensor& gradient = gradients[i++];
    if (variable.is_frozen_parameter()) {
      const bool in_bf16 = gradient.defined() && !needs_f32.contains(node);
      frozen[node] = {.rank = i, .entry = as_frozen(entry, in_bf16, device.default_float)};
      if (in_fp8.contains(node) && may_be_kept_in_fp8(variable)) frozen[node].entry.dtype = DType::u8;
    } else if (pass.observed(entry).defined()) {
      statistics.push_back(entry);
    } else if (gradient.defined() && !variable.momentum) {
      trained[node] = {.rank = node_of(gradient).serial, .entry = entry};
    } else {
      unused.push_back(entry);
    }
  }
  expect(!trained.empty(), "the task's output", "a loss that depends on a parameter that is not frozen");
  return {in_order(nodes, std::move(trained)), std::move(statistics), std::move(unused),
          in_order(nodes, std::move(frozen))};
}

Layout frozen_layout(const nn::Module& model, const std::function<Tensor()>& function, Device device) {
  std::vector<Layout::Entry> entries;
  for (const auto& [name, variable] : ModuleAccess::variables(model)) {
    if (!variable->quantized) entries.push_back({name, variable});
  }
  const Layout unsorted(std::move(entries));
  Trace trace;
  bind_variables(trace, unsorted, device);
  const Nodes nodes = ancestors(std::array{function()}, false);
  const std::unordered_set<const Node*> needs_f32 = read_in_f32(nodes);
  std::unordered_set<const Node*> read;
  for (const auto& node : nodes) read.insert(node.get());

  ByPlaceholder used;
  for (std::uint64_t i = 0; const Layout::Entry& entry : unsorted.frozen) {
    const Node* const node = behind_views(trace.bound.at(entry.variable.get()));
    if (!read.contains(node)) continue;
    used[node] = {.rank = ++i, .entry = as_frozen(entry, !needs_f32.contains(node), device.default_float)};
  }
  return Layout(in_order(nodes, std::move(used)));
}

}  // namespace troupe::detail
