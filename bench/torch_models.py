"""The workloads' models in plain PyTorch, under Hugging Face's and torchvision's parameter names."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shapes import Section, key_width
from workloads import image_side


class Cnn(nn.Module):
    def __init__(self, channels: list[int], hidden: list[int]) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            nn.ModuleDict({"conv": nn.Conv2d(fan_in, out, 3, padding=1, bias=False), "norm": nn.BatchNorm2d(out)})
            for fan_in, out in pairwise([1, *channels])
        )
        widths = [channels[-1] * (28 >> len(channels)) ** 2, *hidden]
        self.hidden = nn.ModuleList(nn.Linear(*shape) for shape in pairwise(widths))
        self.head = nn.Linear(widths[-1], 10)

    def forward(self, x: Tensor) -> Tensor:
        for stage in self.stages:
            x = F.max_pool2d(stage.norm(stage.conv(x)).relu_(), 2)
        x = x.flatten(1)
        for layer in self.hidden:
            x = layer(x).relu_()
        return self.head(x)


def split_heads(x: Tensor, head_size: int) -> Tensor:
    return x.unflatten(-1, (-1, head_size))


def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Of [batch, length, heads, head size]. Attention keeps that layout, so joining the heads copies nothing."""
    q, k, v = (part.transpose(1, 2) for part in (q, k, v))
    mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=q.size(1) != k.size(1))
    return mixed.transpose(1, 2).flatten(2)


def initialise(model: nn.Module) -> None:
    for parameter in model.parameters():
        if parameter.dim() == 2:
            nn.init.normal_(parameter, std=0.02)


class Transformer(nn.Module):
    """The parts of a language model, for those who compile them one by one."""

    def parts(self) -> tuple[nn.Module, nn.Module, Tensor]:
        """The list of blocks, the last norm, and the head's weight."""
        raise NotImplementedError

    def embed(self, tokens: Tensor) -> Tensor:
        raise NotImplementedError

    def through_blocks(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, tokens: Tensor) -> Tensor:
        _, norm, head = self.parts()
        return F.linear(norm(self.through_blocks(self.embed(tokens))), head)


class Gpt2Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.head_size = width // heads
        self.ln_1 = nn.LayerNorm(width)
        self.attn = nn.ModuleDict({"c_attn": nn.Linear(width, 3 * width), "c_proj": nn.Linear(width, width)})
        self.ln_2 = nn.LayerNorm(width)
        self.mlp = nn.ModuleDict({"c_fc": nn.Linear(width, 4 * width), "c_proj": nn.Linear(4 * width, width)})

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (split_heads(part, self.head_size) for part in self.attn.c_attn(self.ln_1(x)).chunk(3, dim=-1))
        x = x + self.attn.c_proj(attend(q, k, v))
        return x + self.mlp.c_proj(F.gelu(self.mlp.c_fc(self.ln_2(x)), approximate="tanh"))


class Gpt2(Transformer):
    def __init__(self, layers: int, heads: int, width: int, context: int, vocab: int) -> None:
        super().__init__()
        self.transformer = nn.ModuleDict(
            {
                "wte": nn.Embedding(vocab, width),
                "wpe": nn.Embedding(context, width),
                "h": nn.Sequential(*(Gpt2Block(width, heads) for _ in range(layers))),
                "ln_f": nn.LayerNorm(width),
            }
        )
        initialise(self)

    def parts(self) -> tuple[nn.Module, nn.Module, Tensor]:
        return self.transformer.h, self.transformer.ln_f, self.transformer.wte.weight

    def embed(self, tokens: Tensor) -> Tensor:
        return self.transformer.wte(tokens) + self.transformer.wpe.weight

    def through_blocks(self, x: Tensor) -> Tensor:
        return self.transformer.h(x)


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, dim=-1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], dim=-1).to(x.dtype)


def projections(biased: tuple[str, ...] = (), **shapes: tuple[int, int]) -> nn.ModuleDict:
    return nn.ModuleDict({name: nn.Linear(*shape, bias=name in biased) for name, shape in shapes.items()})


class LlamaBlock(nn.Module):
    def __init__(self, model: Section) -> None:
        super().__init__()
        width, hidden = model["width"], model["hidden"]
        self.head_size = width // model["heads"]
        square, narrow = (width, width), (width, key_width(model))
        biased = ("q_proj", "k_proj", "v_proj") if model["kind"] == "qwen2" else ()
        self.input_layernorm = nn.RMSNorm(width, eps=1e-5)
        self.self_attn = projections(biased, q_proj=square, k_proj=narrow, v_proj=narrow, o_proj=square)
        self.post_attention_layernorm = nn.RMSNorm(width, eps=1e-5)
        self.mlp = projections(gate_proj=(width, hidden), up_proj=(width, hidden), down_proj=(hidden, width))

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        y = self.input_layernorm(x)
        q, k, v = (split_heads(self.self_attn[f"{name}_proj"](y), self.head_size) for name in "qkv")
        x = x + self.self_attn.o_proj(attend(rotate(q, cos, sin), rotate(k, cos, sin), v))
        y = self.post_attention_layernorm(x)
        return x + self.mlp.down_proj(F.silu(self.mlp.gate_proj(y)) * self.mlp.up_proj(y))


class Llama(Transformer):
    """Also Qwen2, which adds biases to the queries, keys and values."""

    def __init__(self, model: Section) -> None:
        super().__init__()
        width, head_size = model["width"], model["width"] // model["heads"]
        self.model = nn.ModuleDict(
            {
                "embed_tokens": nn.Embedding(model["vocab"], width),
                "layers": nn.ModuleList(LlamaBlock(model) for _ in range(model["layers"])),
                "norm": nn.RMSNorm(width, eps=1e-5),
            }
        )
        self.lm_head = None if model.get("tie_embeddings", True) else nn.Linear(width, model["vocab"], bias=False)
        angles = torch.outer(torch.arange(model["context"]), 10000.0 ** -(torch.arange(0, head_size, 2) / head_size))
        self.register_buffer("cos", angles.cos().unsqueeze(1), persistent=False)
        self.register_buffer("sin", angles.sin().unsqueeze(1), persistent=False)
        initialise(self)

    def parts(self) -> tuple[nn.Module, nn.Module, Tensor]:
        return self.model.layers, self.model.norm, (self.lm_head or self.model.embed_tokens).weight

    def embed(self, tokens: Tensor) -> Tensor:
        return self.model.embed_tokens(tokens)

    def through_blocks(self, x: Tensor) -> Tensor:
        for layer in self.model.layers:
            x = layer(x, self.cos, self.sin)
        return x


class VitBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.head_size = width // heads
        self.before, self.after = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (split_heads(part, self.head_size).transpose(1, 2) for part in self.qkv(self.before(x)).chunk(3, -1))
        x = x + self.out(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
        return x + self.mlp(self.after(x))


class Vit(nn.Module):
    """As timm has it, with one matrix for the queries, keys and values."""

    def __init__(self, layers: int, heads: int, width: int, patch: int) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, width, patch, stride=patch)
        self.class_token = nn.Parameter(torch.zeros(1, 1, width))
        self.positions = nn.Parameter(0.02 * torch.randn(1, 1 + (224 // patch) ** 2, width))
        self.blocks = nn.Sequential(*(VitBlock(width, heads) for _ in range(layers)))
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, 1000)
        initialise(self)

    def forward(self, images: Tensor) -> Tensor:
        x = self.patches(images).flatten(2).transpose(1, 2)
        x = torch.cat([self.class_token.expand(len(x), -1, -1), x], 1) + self.positions
        return self.head(self.norm(self.blocks(x)[:, 0]))


class WithLoss(nn.Module):
    """Puts the loss inside the module, where torch.compile can fuse it."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, inputs: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(self.network(inputs).flatten(0, -2), targets.flatten())


def make_network(model: Section) -> nn.Module:
    if model["kind"] in ("llama", "qwen2"):
        return Llama(model)
    if model["kind"] == "resnet":
        import torchvision  # Here, so that its second of start-up counts only against ResNet.

        return torchvision.models.get_model(f"resnet{model['depth']}")
    sizes = {key: value for key, value in model.items() if key not in ("kind", "dropout")}
    return {"cnn": Cnn, "gpt2": Gpt2, "vit": Vit}[model["kind"]](**sizes)


def with_padded_vocabulary(model: Section) -> Section:
    """What a user who wants speed does by hand: GPT-2's 50,257 tokens become 50,304."""
    return model | {"vocab": -(-model["vocab"] // 64) * 64} if "vocab" in model else model


def random_batch(model: Section, size: int) -> tuple[Tensor, Tensor]:
    if "vocab" in model:
        tokens = torch.randint(model["vocab"], (size, model["context"] + 1))
        return tokens[:, :-1].contiguous(), tokens[:, 1:].contiguous()
    colours, classes = (3, 1000) if image_side(model) == 224 else (1, 10)
    return torch.rand(size, colours, image_side(model), image_side(model)), torch.randint(classes, (size,))
