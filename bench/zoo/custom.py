"""Architectures that no library at hand has."""

from collections.abc import Callable
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def same(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2)


class Skip(nn.Module):
    def __init__(self, *layers: nn.Module, beside: nn.Module | None = None) -> None:
        super().__init__()
        self.layers, self.beside = nn.Sequential(*layers), beside or nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.beside(x) + self.layers(x)


class DenseBlock(nn.Module):
    def __init__(self, width: int = 64, growth: int = 32) -> None:
        super().__init__()
        self.growing = nn.ModuleList(same(width + i * growth, growth) for i in range(4))
        self.closing = same(width + 4 * growth, width)

    def forward(self, x: Tensor) -> Tensor:
        features = [x]
        for layer in self.growing:
            features += [F.leaky_relu(layer(torch.cat(features, dim=1)), 0.2)]
        return self.closing(torch.cat(features, dim=1)) * 0.2 + x


def esrgan() -> nn.Module:
    net = nn.Sequential(same(3, 64), *(DenseBlock() for _ in range(18)))
    for _ in range(2):
        net.extend([nn.Upsample(scale_factor=2), same(64, 64), nn.LeakyReLU(0.2)])
    return net.append(same(64, 3))


class SpatialAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.project, self.join = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        tokens = self.project(x.flatten(2).transpose(1, 2)).unsqueeze(1)
        mixed = F.scaled_dot_product_attention(*tokens.chunk(3, dim=-1)).squeeze(1)
        return self.join(mixed).transpose(1, 2).reshape_as(x)


def vae() -> nn.Module:
    """The decoder of a latent diffusion model."""

    def unit(inputs: int, outputs: int) -> nn.Module:
        return nn.Sequential(nn.GroupNorm(32, inputs), nn.SiLU(), same(inputs, outputs))

    def block(inputs: int, outputs: int) -> nn.Module:
        beside = None if inputs == outputs else same(inputs, outputs, 1)
        return Skip(unit(inputs, outputs), unit(outputs, outputs), beside=beside)

    attention = Skip(nn.GroupNorm(32, 512), SpatialAttention(512))
    net = nn.Sequential(same(4, 512), block(512, 512), attention, block(512, 512))
    for level, (before, width) in enumerate(pairwise([512, 512, 512, 256, 128])):
        if level > 0:
            net.extend([nn.Upsample(scale_factor=2), same(before, before)])
        net.extend([block(before, width), block(width, width), block(width, width)])
    return net.append(unit(128, 3))


class Level(nn.Module):
    """Of a 3-D UNet with instance norms, with all the levels below it."""

    def __init__(self, inputs: int, widths: list[int], stride: int) -> None:
        super().__init__()
        width, *below = widths
        self.encode = self.stage(inputs, width, stride)
        self.below = None
        if below:
            grow = nn.ConvTranspose3d(below[0], width, 2, stride=2)
            self.below = nn.Sequential(Level(width, below, 2), grow)
            self.decode = self.stage(2 * width, width, 1)

    @staticmethod
    def stage(inputs: int, width: int, stride: int) -> nn.Module:
        layers = nn.Sequential()
        for conv in nn.Conv3d(inputs, width, 3, stride, 1), nn.Conv3d(width, width, 3, 1, 1):
            layers.extend([conv, nn.InstanceNorm3d(width, affine=True), nn.LeakyReLU()])
        return layers

    def forward(self, x: Tensor) -> Tensor:
        x = self.encode(x)
        return x if self.below is None else self.decode(torch.cat([self.below(x), x], dim=1))


def unet3d() -> nn.Module:
    return nn.Sequential(Level(1, [32, 64, 128, 256, 320], 1), nn.Conv3d(32, 3, 1))


class Crnn(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential()
        windows = [(2, 2), (2, 2), (2, 1), (4, 1)]
        for widths, window in zip(pairwise([1, 64, 128, 256, 512]), windows, strict=True):
            self.features.extend([same(*widths), nn.ReLU(), nn.MaxPool2d(window)])
        self.recurrent = nn.LSTM(512, 256, num_layers=2, bidirectional=True)
        self.letters = nn.Linear(512, 97)

    def forward(self, x: Tensor) -> Tensor:
        columns, _ = self.recurrent(self.features(x).squeeze(2).permute(2, 0, 1))
        return self.letters(columns)


def vocoder() -> nn.Module:
    """In HiFi-GAN's manner: transposed and dilated 1-D convolutions."""
    net = nn.Sequential(nn.Conv1d(80, 256, 7, padding=3))
    for width, factor in (128, 8), (64, 8), (32, 4):
        net.append(nn.ConvTranspose1d(2 * width, width, 2 * factor, factor, factor // 2))
        for size, gap in (3, 1), (7, 3), (11, 5):
            conv = nn.Conv1d(width, width, size, padding=gap * (size // 2), dilation=gap)
            net.append(Skip(nn.LeakyReLU(0.1), conv))
    return net.extend([nn.Conv1d(32, 1, 7, padding=3), nn.Tanh()])


def style() -> nn.Module:
    """Style transfer: reflected borders and instance norms."""

    def unit(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
        conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, padding_mode="reflect")
        return nn.Sequential(conv, nn.InstanceNorm2d(outputs, affine=True), nn.ReLU())

    net = nn.Sequential(unit(3, 32, 9), unit(32, 64, stride=2), unit(64, 128, stride=2))
    net.extend(Skip(unit(128, 128), unit(128, 128)) for _ in range(5))
    for width in 64, 32:
        net.extend([nn.Upsample(scale_factor=2), unit(2 * width, width)])
    return net.append(same(32, 3, 9))


def large_kernel() -> nn.Module:
    """In RepLKNet's manner: depthwise convolutions of up to 31x31."""
    net = nn.Sequential(nn.Conv2d(3, 64, 2, 2))
    for width, size in (128, 31), (256, 29), (512, 13):
        depthwise = nn.Conv2d(width, width, size, padding=size // 2, groups=width)
        net.extend(
            [same(width // 2, width, 3, 2), Skip(depthwise, nn.GELU(), same(width, width, 1))]
        )
    return net


# With the shape of one item.
NETWORKS: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...]]] = {
    "esrgan": (esrgan, (3, 256, 256)),
    "vae": (vae, (4, 64, 64)),
    "unet3d": (unet3d, (1, 128, 128, 128)),
    "crnn": (Crnn, (1, 32, 320)),
    "vocoder": (vocoder, (80, 400)),
    "style": (style, (3, 720, 720)),
    "large-kernel": (large_kernel, (3, 224, 224)),
}
