#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "actors/runtime/disk.hpp"
#include "cli/commands.hpp"
#include "troupe/core/error.hpp"

namespace troupe::cli {
namespace {

constexpr std::string_view idx_data =
    R"(kind = "idx"              # a folder with the four MNIST-style files, gzipped or not
path = "data/fashion-mnist"  # from this file's folder)";

struct Starter {
  std::string_view kind;
  std::string_view model;
  std::string_view data;
  std::string_view train;
  std::string_view metrics;
};

constexpr std::string_view two_epochs = R"(epochs = 2                # or steps, which wins if both are set
batch = 128               # samples a step, over all workers)";

constexpr std::string_view text_data = R"(kind = "text"             # a file, read as bytes
path = "data/input.txt"   # from this file's folder
valid = 0.1               # the share at its end that is held out; or a file)";

constexpr std::string_view transformer = R"(layers = 4
heads = 4
width = 256
context = 128             # tokens in a sample
dropout = 0.0)";

constexpr std::string_view some_steps = R"(steps = 2000              # or epochs
batch = 16                # samples a step, over all workers
gradient_checkpointing = false  # true: less memory, more time, the same gradients)";

constexpr std::array starters{
    Starter{"mlp", R"(hidden = [256, 128]       # Linear, ReLU and dropout for each; then the classes
dropout = 0.0)",
            idx_data, two_epochs, R"(["accuracy"])"},
    Starter{"cnn", R"(channels = [32, 64]       # a 3x3 convolution, BatchNorm, ReLU and a 2x2 max-pool for each
hidden = [128]            # then Linear, ReLU and dropout for each; then the classes
dropout = 0.0)",
            idx_data, two_epochs, R"(["accuracy"])"},
    Starter{"resnet", "depth = 18                # or 34, 50, 101, 152", idx_data, two_epochs, R"(["accuracy"])"},
    Starter{"gpt2", transformer, text_data, some_steps, "[]"},
    Starter{"llama", transformer, text_data, some_steps, "[]"},
};

constexpr std::string_view layout = R"(# Train this with: troupe train {file} --out runs/{kind}
seed = 1

[model]
kind = "{kind}"
{model}

[data]
{data}

[train]
{train}
# micro_batch = 32        # samples that a worker takes at a time; if unset, chosen at the first start
precision = "f32"         # or "bf16"
exact = false             # true: the same bytes from any number of workers; needs micro_batch
clip = 1.0                # the gradient's largest norm; leave it out for no clipping

[optimizer]
kind = "adamw"            # or "sgd"; keys and defaults are PyTorch's
lr = 1e-3

[schedule]
kind = "constant"         # or "cosine", with warmup and min_lr

[eval]
every = "epoch"           # or a number of steps; always at the end too
metrics = {metrics}

[checkpoint]
every = "5min"            # or a number of steps
keep = 2
# best = "loss"           # also keep the checkpoint that scores best in this metric

[cluster]
dead_after = "5s"         # silence after which a member is dropped
stuck_after = "5min"      # a step that makes no progress for this long is broken up
patience = "10min"        # how long to wait for too few workers, or for a lost coordinator
)";

}  // namespace

std::vector<std::string> init_kinds() {
  std::vector<std::string> kinds(starters.size());
  std::ranges::transform(starters, kinds.begin(), &Starter::kind);
  return kinds;
}

void init(const std::string& kind, const std::filesystem::path& file) {
  const Starter& starter = *std::ranges::find(starters, kind, &Starter::kind);
  const std::string text = fmt::format(layout, fmt::arg("file", file.string()), fmt::arg("kind", kind),
                                       fmt::arg("model", starter.model), fmt::arg("data", starter.data),
                                       fmt::arg("train", starter.train), fmt::arg("metrics", starter.metrics));
  try {
    actors::Disk& disk = actors::real_disk();
    if (disk.size(file).value_or(0) > 0) throw Error(fmt::format("{} exists; name another file", file.string()));
    disk.write(file, 0, actors::bytes_of(text));
  } catch (const Error& error) {
    throw InputError(error.what());
  }
  fmt::println(stderr, "wrote {}", file.string());
}

}  // namespace troupe::cli
