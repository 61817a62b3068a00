#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "cli/commands.hpp"
#include "run/disk.hpp"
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
};

constexpr std::string_view two_epochs = R"(epochs = 2                # or steps, which wins if both are set
batch = 128               # samples a step, over all workers)";

constexpr std::string_view labelled_text_data = R"(kind = "csv"
path = "data/train.csv"   # from this file's folder
text = "text"             # the column to read
label = "label"           # the column with the classes
valid = 0.2               # the share of the rows that is held out; or a file)";

constexpr std::string_view image_data = R"(kind = "images"           # image files in a folder a class
path = "data/images"      # from this file's folder
size = 224
valid = 0.2               # the share that is held out; or a folder; leave it out if path holds train/ and val/
flip = false              # true: mirror half of the images, if left and right do not matter)";

constexpr std::string_view ten_epochs = R"(epochs = 10               # or steps, which wins if both are set
batch = 32                # samples a step, over all workers)";

constexpr std::string_view text_data = R"(kind = "text"             # a file, a folder or JSON Lines
path = "data/input.txt"   # from this file's folder
valid = 0.1               # the share that is held out; or a file)";

constexpr std::string_view transformer = R"(layers = 4
heads = 4
width = 256
context = 128             # tokens in a sample
dropout = 0.0)";

constexpr std::string_view some_steps = R"(steps = 2000              # or epochs
batch = 16                # samples a step, over all workers
# gradient_checkpointing = true  # less memory, more time, the same gradients; if unset, only as far as memory demands)";

constexpr std::array starters{
    Starter{"cnn", R"(channels = [32, 64]       # a 3x3 convolution, BatchNorm, ReLU and a 2x2 max-pool for each
hidden = [128]            # then Linear, ReLU and dropout for each; then the classes
dropout = 0.0)",
            idx_data, two_epochs},
    Starter{"resnet", R"(depth = 18                # or 34, 50, 101, 152
# from = "timm/resnet18.a1_in1k"  # start from a published model, or a folder with one)",
            image_data, ten_epochs},
    Starter{"gpt2", transformer, text_data, some_steps},
    Starter{"llama", transformer, text_data, some_steps},
    Starter{"text-classifier", R"(layers = 2
heads = 4
width = 128
# context = 256           # the most tokens that are read of a text; if unset, what the texts need
dropout = 0.1)",
            labelled_text_data, ten_epochs},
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
precision = "f32"         # or "bf16", which is faster on a GPU, or "fp8" for a wide model on a recent one
strategy = "auto"         # the fastest way to spread the state over the workers that fits; `troupe plan` shows it
exact = false             # true: the same bytes from any number of workers; needs micro_batch
clip = 1.0                # the gradient's largest norm; leave it out for no clipping

[optimizer]
kind = "adamw"            # or "sgd", "adam", "rmsprop", "adagrad", "muon"; keys and defaults are PyTorch's
lr = 1e-3

[schedule]
kind = "constant"         # or "cosine", "linear", "step", ...; with warmup

[eval]
every = "auto"            # each epoch, and at least five times; or "epoch", or a number of steps
# metrics = ["accuracy"]  # beside the loss; also "f1", "auroc", "confusion_matrix", "perplexity", "mae", ...

[checkpoint]
every = "5min"            # or a number of steps
keep = 2
# best = "loss"           # also keep the checkpoint that scores best in this metric

[cluster]
dead_after = "5s"         # silence after which a member is dropped
stuck_after = "5min"      # a step that makes no progress for this long is broken up
patience = "10min"        # how long to wait for too few workers, or for a lost coordinator
)";

/// `./dev bench tables` holds it to gradient boosting.
constexpr std::string_view table_layout = R"(# Train this with: troupe train {file} --out runs/mlp
# See what the columns become with: troupe show {file}
seed = 1

[model]
kind = "mlp"
hidden = [128, 128]       # Linear, ReLU and dropout for each; then the classes, or the number
dropout = 0.1
bins = 48                 # each number is embedded by so many quantiles of its column; 0 takes it as it is
members = 8               # an ensemble that shares most of its weights; 1 is faster

[data]
kind = "csv"
path = "data/train.csv"   # from this file's folder
label = "label"           # the column to predict: classes, or numbers
valid = 0.1               # the share of the rows that is held out; or a file

[loss]
# class_weights = "balanced"  # makes a rare class count as much as a common one; or by name, as in {{yes = 5}}

[train]
epochs = 60               # at most, since it stops early
batch = 128               # rows a step, over all workers

[optimizer]
kind = "adamw"
lr = 6e-3
ema = 0.999               # the model is this moving average of the weights

[eval]
stop_on = "loss"          # the model is that of the evaluation which scores best in this metric
patience = 8              # how many evaluations in a row may bring no better one
# metrics = ["auroc"]     # beside the loss; also "accuracy", "f1", "confusion_matrix", "mae", "rmse", ...
)";

/// It names no kind of model and no sizes, since the published model brings those.
constexpr std::string_view chat_layout = R"(# Train this with: troupe train {file} --out runs/chat
# See what is trained on with: troupe show {file}
seed = 1

[model]
from = "HuggingFaceTB/SmolLM2-135M-Instruct"  # a name on the hub, a model's folder, or an earlier run

[lora]                    # leave this section out to train all weights, with an lr of about 2e-5
rank = 16
alpha = 32

[data]
kind = "chat"             # or "preferences", for prompt, chosen and rejected, with an lr of about 1e-5
path = "data/train.jsonl" # from this file's folder; messages, ShareGPT, Alpaca, or prompt and completion
valid = 0.05              # the share of the conversations that is held out; or a file
# context = 1024          # tokens in a row; if unset, what the conversations need, up to 4096

[train]
epochs = 2                # or steps, which wins if both are set
batch = 4                 # rows a step, over all workers; short conversations share a row
precision = "f32"         # or "bf16", which is faster on a GPU, or "fp8" for a wide model on a recent one
clip = 1.0                # the gradient's largest norm; leave it out for no clipping

[optimizer]
kind = "adamw"
lr = 2e-4
# precision = "bf16"      # without [lora]: 10 bytes a parameter instead of 18

[schedule]
kind = "cosine"           # or "constant", "linear", ...; with warmup

[checkpoint]
every = "5min"            # or a number of steps
keep = 2
)";

constexpr std::string_view grpo_layout = R"(# Train this with: troupe train {file} --out runs/grpo
# See the reward before training with: troupe eval {file}
seed = 1

[model]
from = "HuggingFaceTB/SmolLM2-135M-Instruct"  # a name on the hub, a model's folder, or an earlier run

[lora]                    # leave this section out to train all weights, with an lr of about 1e-6
rank = 16

[data]
kind = "prompts"
path = "data/train.jsonl" # from this file's folder; records with a prompt and an answer
valid = 0.05              # the share of the prompts that is held out; or a file

[rl]
algorithm = "grpo"
group = 8                 # answers to each prompt
answer_tokens = 64        # the most of each
kl_weight = 0.0           # above 0, it keeps the model near where it began

[reward]
number = 1.0              # if the answer's last number is right; also exact, length, and regex with a pattern

[train]
steps = 100
batch = 4                 # prompts a step, over all workers
clip = 1.0

[optimizer]
lr = 1e-4
)";

constexpr std::string_view environment_layout = R"(# Train this with: troupe train {file} --out runs/policy
seed = 1

[data]
kind = "environment"
name = "CartPole-v1"      # or "Pendulum-v1", "Acrobot-v1", "MountainCar-v0", "Catch-v0"

[rl]
algorithm = "ppo"         # or "dqn" for discrete actions, "sac" for continuous ones
environment_steps = 100_000

[train]
batch = 64                # transitions a step, over all workers

[checkpoint]
best = "return"           # also keep the policy that scores best
)";

/// The kinds with a job of their own.
constexpr std::array<std::pair<std::string_view, std::string_view>, 4> whole_layouts{
    {{"mlp", table_layout}, {"chat", chat_layout}, {"grpo", grpo_layout}, {"environment", environment_layout}}};

std::string starting_job(const std::string& kind, const std::filesystem::path& file) {
  for (const auto& [name, whole] : whole_layouts) {
    if (kind == name) return fmt::format(fmt::runtime(whole), fmt::arg("file", file.string()));
  }
  const Starter& starter = *std::ranges::find(starters, kind, &Starter::kind);
  return fmt::format(layout, fmt::arg("file", file.string()), fmt::arg("kind", kind), fmt::arg("model", starter.model),
                     fmt::arg("data", starter.data), fmt::arg("train", starter.train));
}

}  // namespace

std::vector<std::string> init_kinds() {
  std::vector<std::string> kinds(starters.size());
  std::ranges::transform(starters, kinds.begin(), &Starter::kind);
  for (const auto& [name, whole] : whole_layouts) kinds.emplace_back(name);
  return kinds;
}

void init(const std::string& kind, const std::filesystem::path& file) {
  const std::string text = starting_job(kind, file);
  try {
    run::Disk& disk = run::real_disk();
    if (disk.size(file).value_or(0) > 0) throw Error(fmt::format("{} exists; name another file", file.string()));
    disk.write(file, 0, run::bytes_of(text));
  } catch (const Error& error) {
    throw InputError(error.what());
  }
  fmt::println(stderr, "wrote {}", file.string());
}

}  // namespace troupe::cli
