"""Logits of published models as transformers and torchvision compute them, for tests/models/pretrained_test.cpp."""

import torch
import torchvision
import transformers
from huggingface_hub import hf_hub_download
from models import pattern
from safetensors.torch import load_file

LANGUAGE_MODELS = ["openai-community/gpt2", "distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]
RESNET = "timm/resnet18.a1_in1k"
TEXT = "The café on the corner sold 1,024 cups of tea"
STRIDE = 199  # Of each vocabulary, one token in so many is kept.


@torch.no_grad()
def references():
    tensors = {}
    for name in LANGUAGE_MODELS:
        tokens = transformers.AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt").input_ids
        model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        tensors |= {f"{name}.tokens": tokens, f"{name}.logits": model(tokens).logits[..., ::STRIDE]}
    resnet = torchvision.models.resnet18().eval()
    resnet.load_state_dict(load_file(hf_hub_download(RESNET, "model.safetensors")))
    return tensors | {f"{RESNET}.logits": resnet(pattern((1, 3, 224, 224)).float())}
