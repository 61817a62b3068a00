#include "troupe/models/detail/starting_point.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "troupe/core/detail/file.hpp"
#include "troupe/core/detail/keys.hpp"
#include "troupe/core/detail/patterns.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/digest.hpp"
#include "troupe/hub/detail/hub.hpp"
#include "troupe/models/detail/published_config.hpp"
#include "troupe/nn/detail/variable.hpp"

namespace troupe::detail {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

bool is_there(const fs::path& path) {
  std::error_code unreadable;
  return fs::exists(path, unreadable);
}

fs::path locate(Config config, const std::string& name) {
  fs::path path = config.path("model.from");
  if (is_there(path)) return path;
  config.require(is_hub_name(name), "model.from",
                 R"(a folder that exists, or a name on the hub such as "owner/model")");
  config.set("model.from", name);
  try {
    return resolve_hub_model(name);
  } catch (const InputError& error) {
    throw InputError(fmt::format("model.from: there is no folder {}, and {}", path.string(), error.what()));
  }
}

/// Of a thousand places in each file, so that it takes no longer for a larger model.
std::string fingerprint_of(const safetensors::Weights& weights) {
  constexpr std::size_t places = 1024;
  constexpr std::size_t run = 256;
  std::set<fs::path> files;
  for (const auto& [name, entry] : weights.tensors()) files.insert(entry.file);
  std::uint64_t key = 0;
  for (const fs::path& file : files) {
    const MappedFile mapped(file, MappedFile::Access::scattered);
    const std::size_t size = mapped.bytes().size();
    for (std::size_t at = 0; at < size; at += std::max(run, size / places)) {
      key = digest(key, mapped.bytes().subspan(at, std::min(run, size - at)));
    }
  }
  return fmt::format("{:016x}", key);
}

std::vector<std::pair<std::string, std::string>> read_renaming(const Config& config) {
  std::vector<std::pair<std::string, std::string>> pairs;
  for (const std::string& rule : config.find<Words>("model.rename").value_or(Words())) {
    const std::size_t equals = rule.find('=');
    config.require(equals != std::string::npos, "model.rename",
                   R"(how names begin in the file and in the model, as in ["backbone.=", "classifier.=fc."])");
    pairs.emplace_back(rule.substr(0, equals), rule.substr(equals + 1));
  }
  return pairs;
}

}  // namespace

StartingPoint::StartingPoint(const Config& config) : config_(config) {
  const std::string name = config.find<std::string>("model.from").value_or("");
  if (name.empty()) return;
  path_ = locate(config, name);
  if (is_there(path_ / "config.json")) adopt_published_config(config, path_ / "config.json");
  weights_.emplace(path_);
  // As a key it goes to each worker and stays with the run, so other weights under the same name are noticed.
  const std::string fingerprint = fingerprint_of(*weights_);
  config.require(config.get("model.fingerprint", fingerprint) == fingerprint, "model.fingerprint",
                 fmt::format(R"("{}", which is that of the weights in {})", fingerprint, path_.string()));
}

std::optional<fs::path> StartingPoint::tokenizer() const {
  if (!weights_ || !is_there(path_ / "tokenizer.json")) return {};
  return path_ / "tokenizer.json";
}

/// Returns the patterns of what is not loaded.
Words StartingPoint::load(const nn::Module& model, const Anatomy& anatomy) const {
  const auto& offered = weights_->tensors();
  const auto variables = ModuleAccess::variables(model);
  nn::LoadOptions options{.rename = read_renaming(config_), .ignore = anatomy.ignore};
  for (const std::string& pattern : config_.find<Words>("model.ignore").value_or(Words())) {
    options.ignore.push_back(pattern);
  }

  const auto in_body = [&](const auto& tensor) { return tensor.first.starts_with(anatomy.body); };
  if (std::ranges::none_of(offered, in_body)) {
    options.rename.insert(options.rename.end(), {{"lm_head.", "lm_head."}, {"", anatomy.body}});
  }
  if (const std::string& tied = anatomy.tied_embedding; !tied.empty()) {
    // Some programs keep the one name of a tied tensor, some the other, and some both.
    const bool has_embedding = offered.contains(tied) || offered.contains(tied.substr(anatomy.body.size()));
    if (!has_embedding) options.rename.emplace(options.rename.begin(), "lm_head.weight", tied);
    options.ignore.emplace_back("lm_head.weight");
  }

  const auto head = offered.find(anatomy.head + ".weight");
  if (head != offered.end() && head->second.shape != variables.at(head->first)->shape &&
      !config_.holds<std::string>("model.new")) {
    config_.get("model.new", Words{anatomy.head});
  }
  options.fresh = read_patterns(config_, "model.new", names_in(variables));
  nn::load_weights(model, *weights_, options);
  return options.fresh;
}

void StartingPoint::apply(const nn::Module& model, const Anatomy& anatomy) const {
  const Words fresh = weights_ ? load(model, anatomy) : Words();
  if (!config_.find<std::int64_t>("lora.rank")) return;

  const auto parameters = model.parameters();
  nn::LoraOptions lora = anatomy.lora;
  lora.rank = read_size(config_, "lora.rank", lora.rank);
  lora.alpha = read_non_negative(config_, "lora.alpha", static_cast<double>(lora.rank));
  if (Words match = read_patterns(config_, "lora.match", names_in(parameters)); !match.empty()) lora.match = match;
  config_.require(!lora.match.empty(), "lora.match", R"(the matrices to adapt, as in ["hidden.*"])");
  const Words trained = read_patterns(config_, "lora.train", names_in(parameters));
  nn::add_lora(model, lora);
  for (const auto& [name, parameter] : parameters) parameter.freeze(!matches(fresh, name) && !matches(trained, name));
}

}  // namespace troupe::detail
