"""Architectures as people write them in plain PyTorch."""

import torch
import torch.nn.functional as F
from casebook import MSE, PIXELS, SGD, Case
from samples import (
    CLASSES,
    LENGTH,
    VOCABULARY,
    labelled,
    mapped,
    padded_labelled_text,
    padded_text,
    segmented,
    text,
    translated,
)
from torch import nn


class UNet(nn.Module):
    def __init__(self, norm, up):
        super().__init__()

        def block(fan_in, fan_out):
            return nn.Sequential(nn.Conv2d(fan_in, fan_out, 3, padding=1), norm(fan_out), nn.ReLU())

        self.down1, self.down2, self.middle = block(2, 4), block(4, 8), block(8, 8)
        self.up2, self.merge2, self.up1, self.merge1 = up(8), block(16, 4), up(4), block(8, 4)
        self.head = nn.Conv2d(4, CLASSES, 1)

    def forward(self, x):
        first = self.down1(x)
        second = self.down2(F.max_pool2d(first, 2))
        x = self.middle(F.max_pool2d(second, 2))
        x = self.merge2(torch.cat([self.up2(x), second], 1))
        return self.head(self.merge1(torch.cat([self.up1(x), first], 1)))


def transposed_unet():
    return UNet(nn.BatchNorm2d, lambda width: nn.ConvTranspose2d(width, width, 2, 2))


def upsampling_unet():
    def up(width):
        return nn.Upsample(scale_factor=2, mode="bilinear" if width == 8 else "nearest")

    return UNet(lambda width: nn.GroupNorm(2, width), up)


class WaveNet(nn.Module):
    """Causal, dilated and gated convolutions under weight norm."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Conv1d(2, 6, 3, padding=1, padding_mode="reflect")
        normed = nn.utils.parametrizations.weight_norm
        self.layers = nn.ModuleList(normed(nn.Conv1d(6, 12, 2, dilation=2**i)) for i in range(3))
        self.head = nn.Sequential(nn.PReLU(6), nn.AvgPool1d(2), nn.ConvTranspose1d(6, 1, 4, 2, 1))

    def forward(self, x):
        x = self.stem(x)
        for layer in self.layers:
            x = x + F.glu(layer(F.pad(x, (layer.dilation[0], 0))), 1)
        return self.head(x)


def volume_net():
    return nn.Sequential(
        *(nn.Conv3d(1, 4, 3, padding=1), nn.InstanceNorm3d(4, affine=True), nn.LeakyReLU(), nn.MaxPool3d(2)),
        *(nn.Conv3d(4, 6, 3, padding=1, groups=2), nn.BatchNorm3d(6), nn.ELU(), nn.AdaptiveAvgPool3d(1)),
        *(nn.Flatten(), nn.Linear(6, CLASSES)),
    )


class Recurrent(nn.Module):
    def __init__(self, kind, **options):
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, 8)
        self.core = kind(8, 6, batch_first=True, **options)
        self.head = nn.Linear(12 if options.get("bidirectional") else 6, VOCABULARY)

    def forward(self, x):
        return self.head(self.core(self.embed(x))[0])


class Mixer(nn.Module):
    def __init__(self):
        super().__init__()

        def mlp(width):
            return nn.Sequential(nn.Linear(width, 12), nn.GELU(), nn.Linear(12, width))

        self.patch, self.head = nn.Conv2d(3, 8, 4, 4), nn.Linear(8, CLASSES)
        self.blocks = nn.ModuleList(
            nn.ModuleList([nn.LayerNorm(8), mlp(9), nn.LayerNorm(8), mlp(8)]) for _ in range(2)
        )

    def forward(self, x):
        x = self.patch(x).flatten(2).transpose(1, 2)
        for norm1, places, norm2, channels in self.blocks:
            x = x + places(norm1(x).transpose(1, 2)).transpose(1, 2)
            x = x + channels(norm2(x))
        return self.head(x.mean(1))


class Encoder(nn.Module):
    """As in PyTorch's tutorial: sinusoids in a buffer, and time before the batch."""

    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(VOCABULARY, 16, padding_idx=0), nn.Linear(16, VOCABULARY)
        angles = torch.arange(LENGTH)[:, None, None] * 100 ** -torch.linspace(0, 1, 8)
        self.register_buffer("places", torch.cat([angles.sin(), angles.cos()], -1), persistent=False)
        layer = nn.TransformerEncoderLayer(16, 2, 24, dropout=0)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)

    def forward(self, x, mask):
        hidden = self.encoder(self.embed(x.T) * 4 + self.places, src_key_padding_mask=mask == 0)
        return self.head(hidden.transpose(0, 1))


class Quantiser(nn.Module):
    """All that ONNX itself cannot say: padding_idx, detach(), a saved buffer, and batch norm's mode."""

    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(VOCABULARY, 6, padding_idx=0), nn.Linear(6, CLASSES)
        self.mix, self.norm = nn.Linear(6, 6, bias=False), nn.BatchNorm1d(6, momentum=0.3)
        self.register_buffer("codes", torch.randn(9, 6))

    def forward(self, x, mask):
        hidden = self.norm(self.mix(self.embed(x)).transpose(1, 2)).transpose(1, 2)
        nearest = self.codes[(hidden @ self.codes.T).argmax(-1)]
        hidden = (hidden + (nearest - hidden).detach()).cumsum(1)
        return self.head(hidden[torch.arange(x.shape[0]), mask.sum(1) - 1] + hidden[:, -1])


class Tagger(nn.Module):
    """Reads each sequence's state at its last token, and writes into slices."""

    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(VOCABULARY, 6), nn.Linear(6, CLASSES)
        self.cell = nn.GRUCell(6, 6)

    def forward(self, x, mask):
        words = self.embed(x)
        states, state = torch.zeros_like(words), words.new_zeros(x.shape[0], 6)
        for place in range(LENGTH):
            states[:, place] = state = self.cell(words[:, place], state)
        return self.head(states[torch.arange(x.shape[0]), mask.sum(1) - 1])


class Fourier(nn.Module):
    """A neural operator, with its spectral layer in real numbers and the grid as a further channel."""

    def __init__(self):
        super().__init__()
        self.lift, self.local, self.head = nn.Linear(3, 4), nn.Conv1d(4, 4, 1), nn.Linear(4, 1)
        self.modes = nn.Parameter(torch.randn(4, 4, 5) / 4)

    def forward(self, x):
        grid = torch.linspace(0, 1, 12, dtype=x.dtype)
        basis = torch.cos(torch.pi * grid[:, None] * torch.arange(5))
        x = self.lift(torch.cat([x, grid.view(1, 12, 1).repeat(x.shape[0], 1, 1)], -1)).permute(0, 2, 1)
        spectral = torch.einsum("bim,iom->bom", x @ basis, self.modes) @ basis.T / 12
        return self.head(F.gelu(spectral + self.local(x)).permute(0, 2, 1))


def super_resolution():
    return nn.Sequential(
        *(nn.ReplicationPad2d(1), nn.Conv2d(1, 4, 3), nn.PReLU(), nn.LocalResponseNorm(3)),
        *(nn.Conv2d(4, 8, 3, padding=1, padding_mode="circular"), nn.PixelShuffle(2), nn.Softplus()),
        *(nn.Upsample((9, 9), mode="bicubic"), nn.Conv2d(2, 1, 2, padding="same"), nn.AdaptiveAvgPool2d(3)),
    )


class PointNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.turn, self.head = nn.Linear(3, 9), nn.Linear(8, CLASSES)
        self.edges = nn.Sequential(nn.Conv2d(6, 8, 1), nn.BatchNorm2d(8), nn.LeakyReLU(0.2))

    def forward(self, x):
        x = torch.bmm(x, self.turn(x).amax(1).view(-1, 3, 3) + torch.eye(3, dtype=x.dtype))
        near = (x[:, :, None] - x[:, None]).square().sum(-1).topk(3, largest=False).indices
        others = x.reshape(-1, 3)[near + torch.arange(x.shape[0]).view(-1, 1, 1) * x.shape[1]]
        own = x[:, :, None].expand_as(others)
        edges = self.edges(torch.cat([others - own, own], -1).permute(0, 3, 1, 2))
        return self.head(F.normalize(edges.max(-1).values.mean(-1)))


class GraphNet(nn.Module):
    """Messages along the fixed edges of a mesh."""

    def __init__(self):
        super().__init__()
        self.register_buffer("edges", torch.randint(7, (2, 15)))
        self.lift, self.message, self.head = nn.Linear(2, 6), nn.Linear(12, 6), nn.Linear(6, 1)

    def forward(self, x):
        x = self.lift(x)
        for _ in range(2):
            messages = F.silu(self.message(torch.cat([x[:, self.edges[0]], x[:, self.edges[1]]], -1)))
            x = x + torch.zeros_like(x).scatter_add(
                1, self.edges[1].view(1, -1, 1).expand_as(messages), messages
            )
        return self.head(x)


class Translator(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(VOCABULARY, 8), nn.Linear(8, VOCABULARY)
        self.core = nn.Transformer(8, 2, 1, 1, 12, dropout=0, batch_first=True, norm_first=True)

    def forward(self, x, mask, said):
        ahead, pads = torch.ones(6, 6, dtype=torch.bool).triu(1), mask == 0
        masks = {"tgt_mask": ahead, "src_key_padding_mask": pads, "memory_key_padding_mask": pads}
        return self.head(self.core(self.embed(x), self.embed(said), tgt_is_causal=True, **masks))


class Spectral(nn.Module):
    """A Fourier neural operator's layer, in complex numbers."""

    def __init__(self):
        super().__init__()
        self.lift, self.head = nn.Conv1d(2, 4, 1), nn.Conv1d(4, 1, 1)
        self.gains = nn.Parameter(torch.randn(4, 7, 2))

    def forward(self, x):
        x = self.lift(x)
        return self.head(torch.fft.irfft(torch.fft.rfft(x) * torch.view_as_complex(self.gains), 12).tanh())


class Warper(nn.Module):
    """A spatial transformer before patches, which are unfolded and folded again."""

    def __init__(self):
        super().__init__()
        self.locate, self.mix, self.head = nn.Linear(36, 6), nn.Linear(9, 9), nn.Linear(36, CLASSES)

    def forward(self, x):
        theta = 0.1 * self.locate(x.flatten(1)).view(-1, 2, 3) + torch.eye(2, 3, dtype=x.dtype)
        x = F.grid_sample(x, F.affine_grid(theta, x.shape, align_corners=False), align_corners=False)
        patches = F.mish(self.mix(F.unfold(x, 3, padding=1).mT)).mT
        return self.head(F.fold(patches, (6, 6), 3, padding=1).flatten(1))


class Denoiser(nn.Module):
    """A diffusion model's block: a time embedding scales and shifts, and pixels attend to each other."""

    def __init__(self):
        super().__init__()
        self.time, self.stem, self.norm = nn.Linear(8, 16), nn.Conv2d(2, 8, 3, 2, 1), nn.GroupNorm(4, 8)
        self.attend = nn.MultiheadAttention(8, 2, batch_first=True)
        self.head = nn.ConvTranspose2d(8, 2, 3, 2, 1, output_padding=1, groups=2)

    def forward(self, x, time):
        angles = time[:, None] * torch.exp(-torch.arange(4) / 2)
        scale, shift = self.time(torch.cat([angles.sin(), angles.cos()], 1))[..., None, None].chunk(2, 1)
        x = F.silu(self.norm(self.stem(x)) * (1 + scale) + shift)
        pixels = x.flatten(2).transpose(1, 2)
        return self.head(x + self.attend(pixels, pixels, pixels)[0].transpose(1, 2).reshape(x.shape))


class Twins(nn.Module):
    """One encoder, with its batch norm, for two inputs."""

    def __init__(self):
        super().__init__()
        self.encode = nn.Sequential(nn.Linear(5, 6), nn.BatchNorm1d(6), nn.SELU())
        self.pair = nn.Bilinear(6, 6, 1)

    def forward(self, x, other):
        x, other = self.encode(x), self.encode(other)
        return self.pair(x, other).squeeze(1) + F.cosine_similarity(x, other) + (x - other).std(1)


class Forecaster(nn.Module):
    def __init__(self):
        super().__init__()
        self.core = nn.LSTM(6, 4, batch_first=True, bidirectional=True)
        self.plain, self.head = nn.RNN(8, 4, batch_first=True), nn.Linear(12, 3)

    def forward(self, x):
        x = (x - x.mean(1, keepdim=True)) / (x.var(1, keepdim=True, unbiased=False) + 1e-3).sqrt()
        states, (last, _) = self.core(x.unfold(1, 3, 2).flatten(2))
        return self.head(torch.cat([last[0], last[1], self.plain(states.flip(1))[1][-1]], 1))


def pairs(first, second, target):
    return lambda n: tuple(torch.randn(n, *shape) for shape in (first, second, target))


MASKED = ("x", "mask")
CASES = {
    "unet_transposed": Case(transposed_unet, segmented(2, 8, 12), SGD, PIXELS),
    "unet_upsampling": Case(upsampling_unet, segmented(2, 8, 12), SGD, PIXELS),
    "wavenet": Case(WaveNet, mapped((2, 18), (1, 18)), loss=MSE),
    "volume_net": Case(volume_net, labelled(1, 6, 6, 8), SGD),
    "lstm": Case(lambda: Recurrent(nn.LSTM, num_layers=2), text),
    "gru": Case(lambda: Recurrent(nn.GRU, bidirectional=True), text),
    "mixer": Case(Mixer, labelled(3, 12, 12)),
    "encoder": Case(Encoder, padded_text, inputs=MASKED),
    "quantiser": Case(Quantiser, padded_labelled_text, SGD, inputs=MASKED, exporters=("train",)),
    "tagger": Case(Tagger, padded_labelled_text, inputs=MASKED),
    "fourier": Case(Fourier, mapped((12, 2), (12, 1)), loss=MSE),
    "super_resolution": Case(super_resolution, mapped((1, 6, 6), (1, 3, 3)), loss=MSE, exporters=("dynamo",)),
    "pointnet": Case(PointNet, labelled(9, 3), SGD),
    "graph_net": Case(GraphNet, mapped((7, 2), (7, 1)), loss=MSE),
    "translator": Case(Translator, translated, inputs=(*MASKED, "said")),
    "spectral": Case(Spectral, mapped((2, 12), (1, 12)), loss=MSE, exporters=("dynamo",)),
    "warper": Case(Warper, labelled(1, 6, 6), SGD, exporters=("dynamo",)),
    "denoiser": Case(Denoiser, pairs((2, 6, 6), (), (2, 6, 6)), loss=MSE, inputs=("x", "time")),
    "twins": Case(Twins, pairs((5,), (5,), ()), SGD, MSE, ("x", "other"), exporters=("dynamo",)),
    "forecaster": Case(Forecaster, mapped((9, 2), (3,)), loss=MSE),
}
