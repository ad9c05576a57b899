"""The five workloads, and three of odd sizes, as plain PyTorch modules with their batch shapes."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Batch = tuple[Tensor, Tensor]


def mlp(widths: list[int], activation: type[nn.Module]) -> nn.Sequential:
    layers: list[nn.Module] = []
    for fan_in, fan_out in pairwise(widths):
        layers += [nn.Linear(fan_in, fan_out), activation()]
    return nn.Sequential(*layers[:-1])


class GptBlock(nn.Module):
    def __init__(self, width: int, heads: int, is_causal: bool = True) -> None:
        super().__init__()
        self.heads, self.is_causal = heads, is_causal
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        parts = self.qkv(self.norm1(x)).chunk(3, -1)
        q, k, v = (p.unflatten(-1, (self.heads, -1)).transpose(1, 2) for p in parts)
        seen = F.scaled_dot_product_attention(q, k, v, is_causal=self.is_causal)
        x = x + self.mix(seen.transpose(1, 2).flatten(2))
        return x + self.down(F.gelu(self.up(self.norm2(x)), approximate="tanh"))


class Gpt(nn.Module):
    """Learned positions, LayerNorm, GELU, and an output layer tied to the embedding."""

    def __init__(self, vocab: int, length: int, width: int, heads: int, depth: int) -> None:
        super().__init__()
        self.token, self.place = nn.Embedding(vocab, width), nn.Embedding(length, width)
        self.blocks = nn.Sequential(*(GptBlock(width, heads) for _ in range(depth)))
        self.norm = nn.LayerNorm(width)
        for table in (self.token, self.place):
            nn.init.normal_(table.weight, std=0.02)

    def forward(self, ids: Tensor) -> Tensor:
        x = self.token(ids) + self.place(torch.arange(ids.shape[1], device=ids.device))
        return F.linear(self.norm(self.blocks(x)), self.token.weight)


class LlamaBlock(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm1, self.norm2 = nn.RMSNorm(width, 1e-5), nn.RMSNorm(width, 1e-5)
        self.q, self.k, self.v, self.mix = (nn.Linear(width, width, False) for _ in range(4))
        self.gate, self.up = (nn.Linear(width, hidden, False) for _ in range(2))
        self.down = nn.Linear(hidden, width, False)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        def rotated(t: Tensor) -> Tensor:
            low, high = t.chunk(2, -1)
            return torch.cat((low * cos - high * sin, low * sin + high * cos), -1)

        h = self.norm1(x)
        q, k, v = (f(h).unflatten(-1, (self.heads, -1)).transpose(1, 2) for f in (self.q, self.k, self.v))
        seen = F.scaled_dot_product_attention(
            rotated(q).to(v.dtype), rotated(k).to(v.dtype), v, is_causal=True
        )
        x = x + self.mix(seen.transpose(1, 2).flatten(2))
        h = self.norm2(x)
        return x + self.down(F.silu(self.gate(h)) * self.up(h))


class Llama(nn.Module):
    """Rotary positions, RMSNorm and a gated feed-forward layer."""

    def __init__(self, vocab: int, length: int, width: int, heads: int, hidden: int, depth: int) -> None:
        super().__init__()
        half = width // heads // 2
        angle = torch.outer(torch.arange(length).float(), 1e4 ** (-torch.arange(half) / half))
        self.register_buffer("cos", angle.cos(), persistent=False)
        self.register_buffer("sin", angle.sin(), persistent=False)
        self.token = nn.Embedding(vocab, width)
        self.blocks = nn.ModuleList(LlamaBlock(width, heads, hidden) for _ in range(depth))
        self.norm, self.head = nn.RMSNorm(width, 1e-5), nn.Linear(width, vocab, False)

    def forward(self, ids: Tensor) -> Tensor:
        x = self.token(ids)
        for block in self.blocks:
            x = block(x, self.cos, self.sin)
        return self.head(self.norm(x))


class Residual(nn.Module):
    def __init__(self, fan_in: int, fan_out: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(fan_in, fan_out, 3, stride, 1, bias=False),
            nn.BatchNorm2d(fan_out),
            nn.ReLU(),
            nn.Conv2d(fan_out, fan_out, 3, 1, 1, bias=False),
            nn.BatchNorm2d(fan_out),
        )
        self.skip = (
            nn.Identity()
            if stride == 1
            else nn.Sequential(nn.Conv2d(fan_in, fan_out, 1, stride, bias=False), nn.BatchNorm2d(fan_out))
        )

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.body(x) + self.skip(x))


def resnet20() -> nn.Sequential:
    layers: list[nn.Module] = [nn.Conv2d(3, 16, 3, 1, 1, bias=False), nn.BatchNorm2d(16), nn.ReLU()]
    for fan_in, fan_out in ((16, 16), (16, 32), (32, 64)):
        layers += [Residual(fan_in, fan_out, fan_out // fan_in)]
        layers += [Residual(fan_out, fan_out, 1) for _ in range(2)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10))


class Vit(nn.Module):
    """77 patches of 5 by 5, and 6 heads of 35."""

    def __init__(self) -> None:
        super().__init__()
        self.patches, self.place = nn.Conv2d(3, 210, 5, 5), nn.Parameter(0.02 * torch.randn(77, 210))
        self.blocks = nn.Sequential(*(GptBlock(210, 6, is_causal=False) for _ in range(3)))
        self.norm, self.head = nn.LayerNorm(210), nn.Linear(210, 10)

    def forward(self, x: Tensor) -> Tensor:
        x = self.patches(x).flatten(2).transpose(1, 2) + self.place
        return self.head(self.norm(self.blocks(x)).mean(1))


def two_convolutions(fan_in: int, width: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(fan_in, width, 3, 1, 1), nn.ReLU(), nn.Conv2d(width, width, 3, 1, 1), nn.ReLU()
    )


class Unet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        widths = [3, 13, 27, 53]
        self.down = nn.ModuleList(two_convolutions(*pair) for pair in pairwise(widths))
        self.widen = nn.ModuleList(nn.ConvTranspose2d(a, b, 2, 2) for a, b in pairwise(widths[:0:-1]))
        self.up = nn.ModuleList(two_convolutions(2 * width, width) for width in widths[2:0:-1])
        self.head = nn.Conv2d(13, 3, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = [self.down[0](x)]
        for block in self.down[1:]:
            skips.append(block(F.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for widen, block in zip(self.widen, self.up, strict=True):
            x = block(torch.cat((widen(x), skips.pop()), 1))
        return self.head(x)


class Signal(nn.Module):
    """Dilated, gated convolutions along one axis."""

    def __init__(self) -> None:
        super().__init__()
        self.stem, self.head = nn.Conv1d(3, 45, 7, padding=3), nn.Linear(45, 10)
        self.gates = nn.ModuleList(nn.Conv1d(45, 90, 5, padding=2 * d, dilation=d) for d in (1, 3, 9, 27))
        self.mixes = nn.ModuleList(nn.Conv1d(45, 45, 1) for _ in self.gates)

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        for gate, mix in zip(self.gates, self.mixes, strict=True):
            value, opening = gate(x).chunk(2, 1)
            x = x + mix(value.tanh() * opening.sigmoid())
        return self.head(x.mean(2))


def tokens(count: int, length: int, vocab: int) -> Batch:
    ids = (torch.rand(count, length + 1) ** 3 * vocab).long()  # skewed, so there is something to learn
    return ids[:, :-1].contiguous(), ids[:, 1:].contiguous()


def labelled(count: int, *shape: int) -> Batch:
    x = torch.randn(count, *shape)
    return x, x.flatten(1)[:, :10].argmax(1)


def field(count: int) -> Batch:
    x = torch.rand(count, 4) * 2 - 1
    return x, torch.stack((torch.sin(3 * x).prod(1), torch.cos(2 * x).sum(1)), 1)


def noisy_images(count: int) -> Batch:
    clean = torch.rand(count, 3, 76, 92)
    return clean + 0.3 * torch.randn_like(clean), clean


@dataclass(frozen=True)
class Workload:
    model: Callable[[], nn.Module]
    samples: Callable[[int], Batch]
    batch: int
    steps: int  # of a Swingle job: a few seconds' worth
    loss: str = "cross_entropy"

    def loss_of(self, output: Tensor, target: Tensor) -> Tensor:
        """The mean loss; classes lie along the last axis."""
        if self.loss == "mse":
            return F.mse_loss(output.float(), target)
        return F.cross_entropy(output.float().flatten(0, -2), target.flatten())


WORKLOADS = {
    "surrogate": Workload(lambda: mlp([4, 64, 64, 64, 64, 64, 2], nn.Tanh), field, 16384, 200, "mse"),
    "mlp": Workload(lambda: mlp([784, 1024, 1024, 10], nn.GELU), lambda n: labelled(n, 784), 128, 300),
    "gpt": Workload(lambda: Gpt(256, 256, 384, 6, 6), lambda n: tokens(n, 256, 256), 8, 10),
    "llama": Workload(lambda: Llama(4096, 512, 256, 4, 704, 4), lambda n: tokens(n, 512, 4096), 4, 10),
    "resnet": Workload(resnet20, lambda n: labelled(n, 3, 32, 32), 64, 40),
    "vit": Workload(Vit, lambda n: labelled(n, 3, 35, 55), 19, 40),
    "unet": Workload(Unet, noisy_images, 7, 60, "mse"),
    "signal": Workload(Signal, lambda n: labelled(n, 3, 1001), 11, 60),
}
