#include "troupe/jobs/detail/language_task.hpp"

#include <fmt/format.h>

#include "troupe/core/detail/keys.hpp"
#include "troupe/core/detail/patterns.hpp"
#include "troupe/jobs/detail/decoder_keys.hpp"
#include "troupe/jobs/detail/dpo.hpp"
#include "troupe/jobs/detail/grpo/grpo.hpp"
#include "troupe/jobs/detail/job_data.hpp"
#include "troupe/jobs/detail/packed_rows.hpp"
#include "troupe/jobs/detail/prompt_keys.hpp"
#include "troupe/nn/detail/reference.hpp"
#include "troupe/train/detail/traced_task.hpp"

namespace troupe::detail {
namespace {

bool has_preferences(const Config& config) { return config.find<std::string>("data.kind") == "preferences"; }

bool has_prompts(const Config& config) { return config.find<std::string>("data.kind") == "prompts"; }

Task next_token_task(const models::Decoder& model, const data::Splits& data, std::int64_t most_targets) {
  SequenceOptions options;
  if (const data::Tokenizer* const tokenizer = data.preparation ? data.preparation->tokenizer() : nullptr) {
    options.spelling.decode = std::bind_front(&data::Tokenizer::decode, *tokenizer);
  }
  return {model, data, [options, most_targets](const models::Decoder& net, const Batch& batch) {
            if (batch.inputs.rank() == 2) return sequence(net(batch.inputs), batch.targets, options);
            const PackedRows rows(batch, most_targets);
            return sequence(rows.logits(net), rows.targets(), options);
          }};
}

}  // namespace

models::Decoder language_model(const Config& config, const StartingPoint& start) {
  const models::Decoder model(read_decoder(config));
  const models::DecoderOptions& options = model.options();
  const models::DecoderNames& names = options.family.names;
  const std::string body(names.body);
  start.apply(model, {.body = body,
                      .tied_embedding = options.tie_embeddings ? fmt::format("{}{}.weight", body, names.tokens) : "",
                      // Causal masks and tables, which older programs saved.
                      .ignore = {"*.attn.bias", "*.attn.masked_bias", "*.rotary_emb.inv_freq"},
                      .blocks = body + std::string(names.blocks),
                      .transposed = options.family.like_gpt2});
  if (has_preferences(config) || (has_prompts(config) && read_kl_weight(config) > 0))
    keep_reference(model, read_words(config, "model.freeze"));
  return model;
}

Task language_task(const Config& config, const StartingPoint& start, const rl::Reward& reward) {
  config.require(has_prompts(config) || (!reward && !config.entries().contains("rl.algorithm")), "data.kind",
                 R"("prompts" for GRPO, or "environment" for the other algorithms)");
  const std::int64_t longest = read_size(config, "model.context", 128);
  const std::int64_t vocabulary = config.find<std::int64_t>("model.vocab") ? read_size(config, "model.vocab", 0) : 256;
  const data::Splits data = read_running_text(config, start, longest, vocabulary);
  const data::Signature signature =
      data.preparation ? data.preparation->signature() : data::Signature{.vocabulary = vocabulary};
  config.require(read_size(config, "model.vocab", signature.vocabulary) >= signature.vocabulary, "model.vocab",
                 fmt::format("at least {}, which is how many tokens the tokenizer has", signature.vocabulary));

  const models::Decoder model = language_model(config, start);
  const std::int64_t most_targets = config.entries().contains(std::string(other_data_key)) ? 0 : signature.most_targets;
  const Task task = has_prompts(config)       ? grpo_task(config, start, model, data, reward)
                    : has_preferences(config) ? dpo_task(config, model, data, most_targets)
                                              : next_token_task(model, data, most_targets);
  return TracedTask::with_prompts(task, read_eval_prompts(config, start, model, data));
}

}  // namespace troupe::detail
