#pragma once

#include "cli/using.hpp"
#include "troupe/data/detail/chat/chat_format.hpp"
#include "troupe/jobs/detail/published_files.hpp"
#include "troupe/models/decoder.hpp"

namespace troupe::cli {

/// The MODEL of `generate` and `chat`, with all that came with it. Its weights are read when they are used.
struct LanguageModel {
  /// A run, a checkpoint, a quantized folder, a model's or a PEFT adapter's folder, or a name on the hub.
  static LanguageModel open(const RunChoice& choice, const TaskFactory& make_task);

  /// That with which it was trained, or that of its files, or else the default one.
  detail::ChatFormat chat_format() const;

  std::string name;
  models::Decoder decoder;
  data::Tokenizer tokenizer;
  detail::PublishedFiles files;
  std::optional<detail::ChatFormat> trained_format;
  bool suits_bf16 = false;  ///< Its weights are stored so, or its job computed so.
};

}  // namespace troupe::cli
