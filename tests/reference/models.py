"""The loss and gradients of small models as transformers and torchvision build them, for tests/models/parity_test.cpp.

ResNets are too large to store, so their weights come from a formula that the test repeats, and of each gradient only
its product with the same formula is kept.
"""

import copy

import torch
import torch.nn.functional as F
import torchvision
import transformers


def language_model(name, model):
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)  # So that no bias is 0 and no scale 1.
    tokens = torch.randint(37, (3, 13))
    logits = model.double().eval()(tokens[:, :-1]).logits
    loss = F.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
    loss.backward()
    tensors = {f"{name}.inputs": tokens[:, :-1], f"{name}.targets": tokens[:, 1:], f"{name}.loss": loss}
    narrow = copy.deepcopy(model).bfloat16()
    narrow.zero_grad()
    F.cross_entropy(narrow(tokens[:, :-1]).logits.flatten(0, 1).float(), tokens[:, 1:].flatten()).backward()
    for (key, parameter), rounded in zip(model.named_parameters(), narrow.parameters(), strict=True):
        tensors |= {f"{name}.state.{key}": parameter, f"{name}.gradient.{key}": parameter.grad}
        tensors[f"{name}.bf16_error.{key}"] = (rounded.grad - parameter.grad).norm()
    return tensors


def pattern(shape):
    """Values in [-1, 1) that look random, and are exact in float32."""
    index = torch.arange(1, 1 + torch.Size(shape).numel())
    return ((index * index * 40503 + index * 9973) % 65521 - 32760).view(shape).double() / 32768


def resnet(depth):
    model = getattr(torchvision.models, f"resnet{depth}")(num_classes=5).double()
    for key, parameter in model.named_parameters():
        values = pattern(parameter.shape)
        if parameter.dim() > 1:
            parameter.data = values / parameter[0].numel() ** 0.5
        else:  # Most ReLUs then stay clear of their kink, where float32 and float64 would part ways.
            parameter.data = values / 8 + (0.25 if key.endswith("weight") else 2)
    loss = F.cross_entropy(model(pattern((2, 3, 64, 64))), torch.tensor([1, 4]))
    loss.backward()
    tensors = {f"resnet{depth}.loss": loss}
    for key, parameter in model.named_parameters():
        summary = [(parameter.grad * pattern(parameter.shape)).sum(), parameter.grad.norm()]
        tensors[f"resnet{depth}.gradient.{key}"] = torch.stack(summary)
    return tensors


def references():
    torch.manual_seed(0)
    gpt2 = transformers.GPT2Config(vocab_size=37, n_positions=16, n_embd=16, n_layer=2, n_head=2)
    llama = transformers.LlamaConfig(
        vocab_size=37,
        hidden_size=32,
        intermediate_size=40,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        rms_norm_eps=1e-5,
        tie_word_embeddings=True,
    )
    return (
        language_model("gpt2", transformers.GPT2LMHeadModel(gpt2))
        | language_model("llama", transformers.LlamaForCausalLM(llama))
        | resnet(18)
        | resnet(50)
    )
