#include "troupe/jobs/detail/starting_point.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "troupe/core/detail/patterns.hpp"
#include "troupe/core/error.hpp"
#include "troupe/hub/detail/hub.hpp"
#include "troupe/jobs/detail/brought_tokenizer.hpp"
#include "troupe/jobs/detail/classifier_config.hpp"
#include "troupe/jobs/detail/image_processor.hpp"
#include "troupe/jobs/detail/job_data.hpp"
#include "troupe/jobs/detail/lora_keys.hpp"
#include "troupe/jobs/detail/peft.hpp"
#include "troupe/jobs/detail/published_config.hpp"
#include "troupe/jobs/detail/published_files.hpp"
#include "troupe/jobs/detail/published_head.hpp"
#include "troupe/nn/detail/reference.hpp"
#include "troupe/nn/detail/variable.hpp"
#include "troupe/store/detail/header.hpp"

namespace troupe::detail {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

bool is_trained(const Config& config) { return config.entries().contains(std::string(trained_key)); }

/// The tensors by the names that `model.rename` gives them.
SavedTensors read_renaming(const Config& config, const SavedTensors& saved) {
  constexpr std::string_view key = "model.rename";
  const Words names = names_in(saved);
  SavedTensors tensors;
  std::set<std::string> renamed;
  const auto add = [&](const std::string& ours, const std::string& theirs) {
    if (!renamed.insert(theirs).second) return;
    const auto [entry, is_new] = tensors.emplace(ours, saved.at(theirs));
    config.require(is_new, key, fmt::format(R"(one name each for "{}" and "{}")", entry->second.name, theirs));
  };
  for (const std::string& rule : read_words(config, key)) {
    const std::size_t equals = rule.find('=');
    const auto fits = [&](const std::string& name) { return name.starts_with(rule.substr(0, equals)); };
    config.require(equals != std::string::npos && std::ranges::any_of(names, fits), key,
                   fmt::format(R"(how names such as "{}" begin in the file and in the model, as in ["backbone.=", )"
                               R"("classifier.=fc."])",
                               names.back()));
    for (const std::string& name : names) {
      if (fits(name)) add(rule.substr(equals + 1) + name.substr(equals), name);
    }
  }
  for (const std::string& name : names) add(name, name);
  return tensors;
}

/// Programs save a language model with or without its head, and a tied tensor under the one name, the other, or both.
/// The first BERTs call a LayerNorm's parameters gamma and beta.
void normalize_names(SavedTensors& tensors, const StartingPoint::Anatomy& anatomy, const Words& wanted) {
  for (const auto& [old, usual] :
       {std::pair("LayerNorm.gamma", "LayerNorm.weight"), {"LayerNorm.beta", "LayerNorm.bias"}}) {
    for (const std::string& name : names_in(tensors)) {
      if (name.ends_with(old) && std::ranges::count(wanted, name) == 0)
        tensors.emplace(name.substr(0, name.rfind(old)) + usual, tensors.extract(name).mapped());
    }
  }
  for (const std::string& name : wanted) {
    if (!name.starts_with(anatomy.body) || tensors.contains(name)) continue;
    if (auto bare = tensors.extract(name.substr(anatomy.body.size()))) tensors[name] = bare.mapped();
  }
  const auto head = tensors.find("lm_head.weight");
  if (anatomy.tied_embedding.empty() || head == tensors.end()) return;
  const auto [embedding, is_only_name] = tensors.emplace(anatomy.tied_embedding, head->second);
  if (is_only_name || embedding->second.read() == head->second.read()) tensors.erase(head);
}

/// For a plan, which reads no weights: loaded ones take other memory than drawn ones, and less if frozen in bf16.
void assume_stored(const nn::Module& model, const fs::path& published_config) {
  const bool in_bf16 = !published_config.empty() && is_published_in_bf16(published_config);
  for (const auto& [name, variable] : ModuleAccess::variables(model)) {
    variable->stored = []() -> HostTensor { throw Error("a plan has no weights"); };
    variable->stored_digest = [] { return std::uint64_t{0}; };
    variable->stored_dtype = in_bf16 ? "BF16" : "F32";
  }
}

}  // namespace

StartingPoint::StartingPoint(const Config& config) : config_(config) {
  const std::string name = config.find<std::string>("model.from").value_or("");
  if (name.empty() || is_trained(config)) return;
  if (is_planned(config)) {
    describe_for_plan(name);
    return;
  }
  locate(name);
  tensors_ = source_.tensors();
  config.require(!tensors_.empty(), "model.from", "weights, and these files hold no tensor");
  config.require(config.holds<std::string>("model.kind"), "model.kind",
                 "the kind of model, and its sizes beside it, since model.from is no run and has no config.json");
  // As a key it goes to each worker and stays with the run, so other weights under the same name are noticed.
  const std::string fingerprint = source_.fingerprint(tensors_);
  config.require(config.get("model.fingerprint", fingerprint) == fingerprint, "model.fingerprint",
                 fmt::format(R"("{}", which is that of the weights in {})", fingerprint, source_.weights.string()));
}

void StartingPoint::locate(const std::string& name) {
  const fs::path path = config_.path("model.from");
  if (is_there(path / peft_config_name) && !is_there(path / "config.json")) {  // It stands for its base and itself.
    config_.require(!config_.holds<std::string>("lora.from"), "model.from",
                    "a whole model, since lora.from names an adapter");
    const std::string base = peft_base(path);
    config_.set("lora.from", path.string());
    config_.set("model.from", base);
    return locate(base);
  }
  if (is_there(path)) {
    // A file stands for its folder if the job leaves it to the config.json there to say what the model is.
    const bool means_folder = is_model_name(path.filename()) && !config_.holds<std::string>("model.kind") &&
                              is_there(path.parent_path() / "config.json");
    describe(means_folder ? path.parent_path() : path);
    // The workers are to load the same, though a live run may save again before they do.
    if (source_.weights != path) config_.set("model.from", source_.weights.string());
    return;
  }
  config_.require(is_hub_name(name), "model.from",
                  R"(a folder that exists, or a name on the hub such as "owner/model")");
  config_.set("model.from", name);
  bool is_on_hub = false;
  try {
    resolve_hub_model(name, HubSettings::from_environment(), [&](const fs::path& folder) {
      is_on_hub = true;
      describe(folder);
    });
  } catch (const InputError& error) {
    if (is_on_hub) throw;
    throw InputError(fmt::format("model.from: there is no folder {}, and {}", path.string(), error.what()));
  }
}

/// A plan needs no weights, and nothing at all of `model.from` if the job gives the sizes.
void StartingPoint::describe_for_plan(const std::string& name) {
  for (const char* const key : {"model.fingerprint", "model.new", "model.rename", "model.ignore"}) {
    config_.holds<bool>(key);  // Asked for, so that it is no unknown key.
  }
  if (is_there(config_.path("model.from"))) return locate(name);
  const bool has_sizes = std::ranges::all_of(std::array{"model.vocab", "model.layers", "model.width"},
                                             [&](const char* key) { return config_.holds<std::int64_t>(key); });
  fs::path folder;
  try {
    config_.require(is_hub_name(name), "model.from",
                    "a folder that exists or a name on the hub, unless the job gives the model's sizes");
    folder = resolve_hub_settings(name);
  } catch (const Error&) {
    if (has_sizes) return;
    throw;
  }
  describe(folder);
}

/// Reads all but the weights, which may not have been downloaded yet.
void StartingPoint::describe(const fs::path& path) {
  source_ = ModelSource::at(path);
  if (source_.job) {
    adopt_model_of(config_, *source_.job, source_.find("job.toml"));
  } else if (const fs::path file = source_.find("config.json"); !file.empty()) {
    adopt_published_config(config_, file);
  }
  if (const fs::path file = source_.find("preparation.json"); !file.empty()) preparation_ = load_preparation(file);

  if (is_text_encoder(config_) && !config_.find<std::string>("data.tokenizer")) {
    tokenizer_ = brought_tokenizer(config_, source_, preparation_.get());
  } else if (const fs::path file = source_.find("preprocessor_config.json");
             !file.empty() && !preparation_ && is_transformers_classifier(config_) &&
             config_.get<std::string>("data.kind", "images") == "images") {
    adopt_image_processor(config_, file);
  }
  if (config_.find<std::string>("data.kind") != "text" && !has_conversations(config_)) return;
  const bool reads_text = !is_planned(config_) || !config_.find<std::int64_t>("model.vocab") ||
                          (has_conversations(config_) && !source_.find("tokenizer.json").empty());
  if (reads_text && !config_.find<std::string>("data.tokenizer"))
    tokenizer_ = brought_tokenizer(config_, source_, preparation_.get());
  if (has_conversations(config_)) return;  // Their rows are as long as they need.
  if (const auto context = source_.job ? source_.job->find<std::int64_t>("data.context") : std::nullopt) {
    config_.get("data.context", std::min(*context, config_.find<std::int64_t>("model.context").value_or(*context)));
  }
}

/// Returns the patterns of what is not loaded.
Words StartingPoint::load(const nn::Module& model, const Anatomy& anatomy) const {
  const auto variables = ModuleAccess::variables(model);
  SavedTensors tensors = read_renaming(config_, tensors_);
  const Words ignored = read_patterns(config_, "model.ignore", names_in(tensors));
  std::erase_if(tensors, [&](const auto& tensor) { return matches(ignored, tensor.first); });
  if (source_.job) {
    std::erase_if(tensors,
                  [](const auto& tensor) { return tensor.first.starts_with(std::string(reference_name) + "."); });
  }
  merge_saved_adapters(tensors, source_.adapter_scale(), anatomy.transposed);
  normalize_names(tensors, anatomy, names_in(variables));

  const fs::path settings = source_.job ? fs::path() : source_.find("config.json");
  const bool is_published = anatomy.signature && !settings.empty();
  if (is_published) import_head(tensors, anatomy.head, read_json(settings, 16 << 20), *anatomy.signature);

  Words lacking;
  std::ranges::copy_if(anatomy.optional, std::back_inserter(lacking),
                       [&](const std::string& layer) { return !tensors.contains(layer + ".weight"); });
  if (const auto head = tensors.find(anatomy.head + ".weight"); head != tensors.end()) {
    const bool other_classes = preparation_ && !is_published && preparation_->signature().classes != anatomy.classes;
    if (other_classes || head->second.entry.shape != variables.at(head->first)->shape) lacking.push_back(anatomy.head);
  }
  if (!lacking.empty() && !config_.holds<std::string>("model.new")) config_.get("model.new", lacking);
  Words fresh = read_patterns(config_, "model.new", names_in(variables));
  std::ranges::copy_if(anatomy.optional, std::back_inserter(fresh), [&](const std::string& layer) {
    return !tensors.contains(layer + ".weight") && !matches(fresh, layer + ".weight");
  });
  load_tensors(model, std::move(tensors), fresh, anatomy.ignore);
  return fresh;
}

void StartingPoint::apply(const nn::Module& model, const Anatomy& anatomy) const {
  Words fresh = tensors_.empty() ? anatomy.optional : load(model, anatomy);
  if (is_trained(config_)) std::ranges::copy(read_words(config_, "model.new"), std::back_inserter(fresh));
  if (is_planned(config_) && config_.holds<std::string>("model.from"))
    assume_stored(model, source_.find("config.json"));
  if (!is_trained(config_) && !is_planned(config_))
    ModuleAccess::tree(model).published = keep_published(config_, source_);
  LoraContext context{anatomy.blocks, anatomy.transposed, fresh, !is_trained(config_) && !is_planned(config_)};
  if (anatomy.signature) {
    fresh.push_back(anatomy.head);  // As in PEFT, a classifier's last layer is always trained.
    context.fresh = fresh;
    context.fit = [&](SavedTensors& adapter) { import_head(adapter, anatomy.head, {}, *anatomy.signature); };
  }
  adapt(config_, model, context);
}

}  // namespace troupe::detail
