"""The benchmark networks, at their real sizes.

Their weights are seeded random numbers: good for measuring time, memory and agreement with
PyTorch, and for recognising nothing.
"""

import functools
from collections.abc import Callable

import torch
from torch import Tensor, nn

from bench.cases import Case

Activation = Callable[[], nn.Module]
RELU: Activation = functools.partial(nn.ReLU, inplace=True)
RELU6: Activation = functools.partial(nn.ReLU6, inplace=True)
LEAKY: Activation = functools.partial(nn.LeakyReLU, 0.1, inplace=True)

# Random layers whose sums straddle the activation's bend magnify rounding far more than trained
# ones do. Shifting the sums, and damping residual branches, restores a realistic sensitivity.
SHIFT = 0.5
DAMPING = 0.25


def normalised_conv(
    inputs: int,
    outputs: int,
    kernel: int,
    *,
    stride: int = 1,
    groups: int = 1,
    gain: float = 1.0,
    shift: float = 0.0,
) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    norm = nn.BatchNorm2d(outputs)
    nn.init.constant_(norm.weight, gain)
    nn.init.constant_(norm.bias, shift)
    return nn.Sequential(conv, norm)


def unit(
    inputs: int, outputs: int, kernel: int, activation: Activation = RELU, *, stride: int = 1
) -> nn.Sequential:
    return normalised_conv(inputs, outputs, kernel, stride=stride, shift=SHIFT).append(activation())


def classifier(features: int) -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(features, 1000)]


class Residual(nn.Module):
    def __init__(self, *branch: nn.Module, shortcut: nn.Module | None = None) -> None:
        super().__init__()
        self.branch = nn.Sequential(*branch)
        self.shortcut = shortcut or nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.branch(x) + self.shortcut(x)
        return y


def resnet50() -> nn.Module:
    net = nn.Sequential(unit(3, 64, 7, stride=2), nn.MaxPool2d(3, 2, 1))
    channels = 64
    for stage, blocks in enumerate((3, 4, 6, 3)):
        narrow, wide = 64 << stage, 256 << stage
        for block in range(blocks):
            stride = 2 if stage > 0 and block == 0 else 1
            bottleneck = Residual(
                unit(channels, narrow, 1),
                unit(narrow, narrow, 3, stride=stride),
                normalised_conv(narrow, wide, 1, gain=DAMPING, shift=SHIFT),
                shortcut=None if block else normalised_conv(channels, wide, 1, stride=stride),
            )
            net.extend([bottleneck, RELU()])
            channels = wide
    return net.extend(classifier(channels))


def mobilenetv2() -> nn.Module:
    widths = [16] + [24] * 2 + [32] * 3 + [64] * 4 + [96] * 3 + [160] * 3 + [320]
    halving_blocks = (1, 3, 6, 13)
    net = nn.Sequential(unit(3, 32, 3, RELU6, stride=2))
    for block, (inputs, outputs) in enumerate(zip([32, *widths], widths, strict=False)):
        hidden = 6 * inputs if block else inputs
        stride = 2 if block in halving_blocks else 1
        layers = [
            *([unit(inputs, hidden, 1, RELU6)] if block else []),
            normalised_conv(hidden, hidden, 3, stride=stride, groups=hidden, shift=SHIFT),
            RELU6(),
            normalised_conv(hidden, outputs, 1),
        ]
        net.append(Residual(*layers) if inputs == outputs else nn.Sequential(*layers))
    return net.extend([unit(320, 1280, 1, RELU6), *classifier(1280)])


def two_units(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(unit(inputs, outputs, 3), unit(outputs, outputs, 3))


class UNetLevel(nn.Module):
    """One resolution of a UNet, with all the coarser ones inside it."""

    def __init__(self, inputs: int, width: int, levels_below: int) -> None:
        super().__init__()
        self.encode = two_units(inputs, width)
        self.coarser = nn.Sequential(
            nn.MaxPool2d(2),
            UNetLevel(width, 2 * width, levels_below - 1)
            if levels_below
            else two_units(width, 2 * width),
            nn.ConvTranspose2d(2 * width, width, 2, stride=2),
        )
        self.decode = two_units(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        skip = self.encode(x)
        y: Tensor = self.decode(torch.cat([self.coarser(skip), skip], dim=1))
        return y


def unet() -> nn.Module:
    return nn.Sequential(UNetLevel(3, 32, levels_below=3), nn.Conv2d(32, 2, 1))


def darknet_stage(width: int, blocks: int) -> nn.Module:
    stage = nn.Sequential(unit(width // 2, width, 3, LEAKY, stride=2))
    for _ in range(blocks):
        squeeze = unit(width, width // 2, 1, LEAKY)
        expand = normalised_conv(width // 2, width, 3, gain=DAMPING, shift=SHIFT)
        stage.append(Residual(squeeze, expand, LEAKY()))
    return stage


class YoloScale(nn.Module):
    """One of the three detectors: features, from the coarser one too, and a head of raw boxes."""

    def __init__(self, width: int, *, coarsest: bool = False) -> None:
        super().__init__()
        half = width // 2
        self.enlarge = (
            None
            if coarsest
            else nn.Sequential(unit(width, half, 1, LEAKY), nn.Upsample(scale_factor=2))
        )
        self.neck = nn.Sequential(unit(width if coarsest else width + half, half, 1, LEAKY))
        for _ in range(2):
            self.neck.extend([unit(half, width, 3, LEAKY), unit(width, half, 1, LEAKY)])
        self.head = nn.Sequential(unit(half, width, 3, LEAKY), nn.Conv2d(width, 255, 1))

    def forward(self, x: Tensor, coarser: Tensor | None) -> Tensor:
        if self.enlarge is not None:
            x = torch.cat([self.enlarge(coarser), x], dim=1)
        features: Tensor = self.neck(x)
        return features


class YoloV3(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        early = [darknet_stage(width, blocks) for width, blocks in ((64, 1), (128, 2), (256, 8))]
        self.to_eighth = nn.Sequential(unit(3, 32, 3, LEAKY), *early)
        self.to_sixteenth = darknet_stage(512, 8)
        self.to_thirty_second = darknet_stage(1024, 4)
        self.large = YoloScale(1024, coarsest=True)
        self.medium = YoloScale(512)
        self.small = YoloScale(256)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        eighth = self.to_eighth(x)
        sixteenth = self.to_sixteenth(eighth)
        large = self.large(self.to_thirty_second(sixteenth), None)
        medium = self.medium(sixteenth, large)
        small = self.small(eighth, medium)
        return self.large.head(large), self.medium.head(medium), self.small.head(small)


def c3d() -> nn.Module:
    pools = [nn.MaxPool3d((1, 2, 2)), *(nn.MaxPool3d(2) for _ in range(3))]
    pools.append(nn.MaxPool3d(2, padding=(0, 1, 1)))
    stages = [[64], [128], [256, 256], [512, 512], [512, 512]]
    net, channels = nn.Sequential(), 3
    for widths, pool in zip(stages, pools, strict=True):
        for width in widths:
            conv = nn.Conv3d(channels, width, 3, padding=1)
            nn.init.kaiming_normal_(conv.weight)  # with no batch norm, the default would fade away
            net.extend([conv, RELU()])
            channels = width
        net.append(pool)
    net.extend([nn.Flatten(), nn.Linear(8192, 4096), RELU(), nn.Linear(4096, 4096), RELU()])
    return net.append(nn.Linear(4096, 101))


class SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.width, self.heads = width, heads
        self.project = nn.Linear(width, 3 * width)
        self.combine = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = (
            part.unflatten(2, (self.heads, self.width // self.heads)).transpose(1, 2)
            for part in self.project(x).split(self.width, dim=2)
        )
        mixed = nn.functional.scaled_dot_product_attention(query, key, value)
        y: Tensor = self.combine(mixed.transpose(1, 2).flatten(2))
        return y


def bert() -> nn.Module:
    """The encoder of BERT-base, from embeddings onward."""
    width = 768
    net = nn.Sequential()
    for _ in range(12):
        net.extend([Residual(SelfAttention(width, heads=12)), nn.LayerNorm(width)])
        feed_forward = Residual(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
        net.extend([feed_forward, nn.LayerNorm(width)])
    return net


OWN: dict[str, Callable[[], nn.Module]] = {
    "resnet50": resnet50,
    "mobilenetv2": mobilenetv2,
    "unet": unet,
    "yolov3": YoloV3,
    "c3d": c3d,
    "bert": bert,
}


def batch_norms(net: nn.Module) -> list[nn.BatchNorm2d]:
    return [layer for layer in net.modules() if isinstance(layer, nn.BatchNorm2d)]


@torch.no_grad()
def make_network(name: str) -> nn.Module:
    """The same network at every call, with batch norms that keep activations near unit size."""
    torch.manual_seed(0)
    net = OWN[name]().eval()
    if norms := batch_norms(net):
        for norm in norms:
            norm.train().momentum = 1.0
        net(torch.randn(Case(name, batch=2).shape))
    return net.eval()


def make_input(case: Case) -> Tensor:
    return torch.randn(case.shape, generator=torch.Generator().manual_seed(1))
