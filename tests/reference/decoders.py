"""A small random model of each family as transformers builds it, for tests/models/decoder_test.cpp.

Each is described as published models are, which decoders.json holds beside the form that transformers saves today.
"""

import json
from pathlib import Path

import torch
import torch.nn.functional as F
import transformers

SIZES = {
    "vocab_size": 19,
    "hidden_size": 8,
    "intermediate_size": 12,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "max_position_embeddings": 64,
    "pad_token_id": None,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
LLAMA3 = {"factor": 4.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 32}
LONGROPE = {"type": "longrope", "short_factor": [1.0, 1.5, 3.0], "long_factor": [2.0, 4.0, 8.0]}
GEMMA = {"head_dim": 8, "query_pre_attn_scalar": 5, "sliding_window": 4}
CONFIGS = {
    "gpt2": {"model_type": "gpt2", "vocab_size": 19, "n_embd": 8, "n_layer": 2, "n_head": 2, "n_positions": 64}
    | {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0, "bos_token_id": 1, "eos_token_id": 2},
    "llama2": SIZES | {"model_type": "llama", "num_key_value_heads": 2, "rope_scaling": None},
    "llama3": SIZES
    | {"model_type": "llama", "head_dim": 8, "tie_word_embeddings": True, "rope_theta": 50.0}
    | {"rope_scaling": LLAMA3 | {"rope_type": "llama3"}},
    "mistral": SIZES | {"model_type": "mistral", "sliding_window": 5},
    "smollm3": SIZES | {"model_type": "smollm3", "no_rope_layers": [1, 0], "rope_theta": 100.0},
    "qwen2": SIZES | {"model_type": "qwen2", "sliding_window": 3, "use_sliding_window": False},
    "qwen3": SIZES | {"model_type": "qwen3", "head_dim": 8, "rope_theta": 1000.0},
    "gemma2": SIZES | GEMMA | {"model_type": "gemma2", "attn_logit_softcapping": 1.5, "final_logit_softcapping": 2.0},
    "gemma3": SIZES
    | GEMMA
    | {"model_type": "gemma3_text", "sliding_window_pattern": 2, "rope_theta": 500.0, "rope_local_base_freq": 20.0}
    | {"rope_scaling": {"rope_type": "linear", "factor": 2.0}},
    "phi3": SIZES
    | {"model_type": "phi3", "hidden_size": 16, "partial_rotary_factor": 0.75, "sliding_window": 6}
    | {"rope_scaling": LONGROPE, "original_max_position_embeddings": 32},
}


def random_model(settings):
    config = transformers.AutoConfig.for_model(**json.loads(json.dumps(settings)))
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    for parameter in model.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)  # So that every part matters.
    return model.eval()


def references():
    torch.manual_seed(0)
    tokens = torch.randint(19, (2, 13))
    tensors = {"inputs": tokens[:, :-1], "targets": tokens[:, 1:]}
    forms = {}
    for name, settings in CONFIGS.items():
        model = random_model(settings).double()
        forms[name] = [settings, json.loads(model.config.to_json_string())]
        logits = model(tokens[:, :-1]).logits
        F.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten()).backward()
        tensors[f"{name}.logits"] = logits
        for key, parameter in model.named_parameters():
            tensors |= {f"{name}.state.{key}": parameter, f"{name}.gradient.{key}": parameter.grad}
    lines = [f"{json.dumps(name)}: {json.dumps(both)}" for name, both in forms.items()]
    Path(__file__).with_suffix(".json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return tensors
