#pragma once

#include "troupe/core/config.hpp"
#include "troupe/data/preparation.hpp"
#include "troupe/data/tokenizer.hpp"
#include "troupe/jobs/detail/model_source.hpp"

namespace troupe::detail {

/// What a job's model starts from: the weights of `model.from`, if there are any, and the adapters of `lora`.
class StartingPoint {
 public:
  /// What loading and adapting have to know of a kind of model.
  struct Anatomy {
    std::string head;                  ///< The last layer, which is made anew for other classes.
    std::vector<std::string> classes;  ///< The job's.
    std::string body;                  ///< What begins all names, in a file that was saved with the head.
    std::string tied_embedding;        ///< What "lm_head.weight" is another name for.
    std::vector<std::string> ignore;
    std::string blocks;       ///< The name above the matrices that LoRA adapts, unless the job says otherwise.
    bool transposed = false;  ///< Its matrices are [in, out].

    /// Layers that are drawn anew if the file lacks them, as that of a model which has only been pretrained does.
    std::vector<std::string> optional;

    /// For a classifier in transformers' form: the job's signature, to which a published head is fitted.
    std::optional<data::Signature> signature;
  };

  /// Finds or fetches `model.from`, and makes what its config.json or its run says the job's defaults. So it comes
  /// before all other reading of the sections `model` and `data`.
  explicit StartingPoint(const Config& config);

  /// How the weights' own data was read, if Troupe has trained them; else null.
  const std::shared_ptr<const data::Preparation>& preparation() const { return preparation_; }

  /// The folder with the job that has made the weights; empty if there is none.
  std::filesystem::path run() const { return source_.job ? source_.folder : std::filesystem::path(); }

  const ModelSource& source() const { return source_; }

  /// For a job on text that names no tokenizer: the one that came with the weights.
  const std::optional<data::Tokenizer>& tokenizer() const { return tokenizer_; }

  /// Loads the weights, and adds any adapters.
  void apply(const nn::Module& model, const Anatomy& anatomy) const;

 private:
  void locate(const std::string& name);
  void describe_for_plan(const std::string& name);
  void describe(const std::filesystem::path& path);
  std::vector<std::string> load(const nn::Module& model, const Anatomy& anatomy) const;

  Config config_;
  ModelSource source_;
  SavedTensors tensors_;  ///< By their names in the file. None unless there are weights.
  std::shared_ptr<const data::Preparation> preparation_;
  std::optional<data::Tokenizer> tokenizer_;
};

}  // namespace troupe::detail
