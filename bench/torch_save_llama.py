"""Has transformers save a Llama with random weights in bf16, in shards, as a published one is."""

import json
import sys

import torch
import transformers

if __name__ == "__main__":
    sizes, device, folder = json.loads(sys.argv[1]), *sys.argv[2:]
    config = transformers.LlamaConfig(
        vocab_size=sizes["vocab"],
        hidden_size=sizes["width"],
        intermediate_size=sizes["hidden"],
        num_hidden_layers=sizes["layers"],
        num_attention_heads=sizes["heads"],
        num_key_value_heads=sizes["kv_heads"],
        max_position_embeddings=sizes["context"],
        tie_word_embeddings=sizes.get("tie_embeddings", True),
    )
    torch.manual_seed(0)
    with torch.device(device):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(folder, max_shard_size="5GB")
