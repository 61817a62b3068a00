"""A small random classifier of each family as transformers builds it, for tests/models/encoder_test.cpp."""

import tempfile

import torch
import torch.nn.functional as F
import transformers
from safetensors.torch import load_file

SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "num_labels": 3}
TEXT = {"vocab_size": 19, "intermediate_size": 12, "max_position_embeddings": 14, "layer_norm_eps": 1e-5}
IMAGE = {"patch_size": 3, "layer_norm_eps": 1e-5}
CONFIGS = {
    "bert": SIZES | TEXT,
    "distilbert": {"vocab_size": 19, "dim": 16, "n_layers": 2, "n_heads": 2, "hidden_dim": 12, "num_labels": 3}
    | {"max_position_embeddings": 14},
    "roberta": SIZES | TEXT | {"max_position_embeddings": 16, "type_vocab_size": 1},
    "vit": SIZES | IMAGE | {"image_size": 10, "intermediate_size": 12},
    "dinov2": SIZES | IMAGE | {"image_size": 15},
    "resnet": {"embedding_size": 1, "hidden_sizes": [1, 2, 4, 8], "depths": [2, 2, 2, 2], "layer_type": "basic"}
    | {"num_labels": 3},
}
LENGTHS = [12, 1, 5, 3, 7]


def as_saved(model):
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        return {name: values.clone() for name, values in load_file(f"{folder}/model.safetensors").items()}


def references():
    torch.manual_seed(0)
    places, lengths = torch.arange(12), torch.tensor(LENGTHS)[:, None]
    tokens, present = torch.randint(2, 19, (5, 12)), places < lengths
    types = (places > lengths // 2) & present
    images, targets = torch.randn(5, 3, 10, 10), torch.tensor([0, 2, 1, 1, 0])
    tensors = {"texts": torch.stack([tokens.where(present, -1), types], 1), "images": images, "targets": targets}
    for name, settings in CONFIGS.items():
        config = transformers.AutoConfig.for_model(name, **settings)
        if "vocab_size" in settings:
            model = transformers.AutoModelForSequenceClassification.from_config(config)
            inputs = {"input_ids": tokens, "attention_mask": present}
            inputs |= {"token_type_ids": types.long()} if name == "bert" else {}
        else:
            model = transformers.AutoModelForImageClassification.from_config(config)
            inputs = {"pixel_values": images.double()}
        for parameter in model.parameters():
            parameter.data += 0.3 * torch.randn_like(parameter)  # So that every part matters.
        state = as_saved(model.double().eval())
        tensors |= {f"{name}.state.{key}": values for key, values in state.items() if values.is_floating_point()}
        logits = tensors[f"{name}.logits"] = model(**inputs).logits
        if name == "resnet":
            continue
        F.cross_entropy(logits, targets).backward()
        for parameter in model.parameters():
            parameter.data = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
        tensors |= {f"{name}.gradient.{key}": values for key, values in as_saved(model).items()}
    return tensors
