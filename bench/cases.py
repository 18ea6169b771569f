"""What is measured: the networks' sizes, and the batches that they run at."""

from dataclasses import dataclass

MIB = 2**20

ITEM_SHAPES = {
    "resnet50": (3, 224, 224),
    "mobilenetv2": (3, 224, 224),
    "unet": (3, 512, 512),
    "yolov3": (3, 416, 416),
    "c3d": (3, 16, 112, 112),
    "bert": (128, 768),
}


@dataclass(frozen=True)
class Case:
    network: str
    batch: int = 1
    side: int | None = None  # of a square image, where it is not the network's usual one

    @staticmethod
    def parse(label: str) -> "Case":
        network, *numbers = label.split(":")
        return Case(network, *map(int, numbers))

    def __str__(self) -> str:
        return f"{self.network}:{self.batch}" + (f":{self.side}" if self.side else "")

    @property
    def stem(self) -> str:
        return str(self).replace(":", "-")

    @property
    def shape(self) -> tuple[int, ...]:
        item = ITEM_SHAPES[self.network]
        return (self.batch, item[0], self.side, self.side) if self.side else (self.batch, *item)

    @property
    def free_axes(self) -> dict[int, str]:
        """The input's axes that the exported model leaves open, so that one file serves all."""
        return {0: "batch", 2: "height", 3: "width"} if self.network == "unet" else {0: "batch"}


@dataclass(frozen=True)
class Size:
    """Of a network in fp32, for one item."""

    gflop: float
    weights_mib: float
    live_mib: float  # the most alive at once, with sums in place and concatenation free


SIZES = {
    "resnet50": Size(8.2, 97.4, 7.5),
    "mobilenetv2": Size(0.6, 13.3, 6.3),
    "unet": Size(96.6, 29.6, 99.0),
    "yolov3": Size(65.9, 236.2, 33.7),
    "c3d": Size(77.1, 299.1, 63.5),
    "bert": Size(21.7, 324.3, 1.6),
}


@dataclass(frozen=True)
class PeerTimes:
    cudnn_ms: float
    inductor_ms: float


RECORDED_ON = "an H100 80GB HBM3 with driver 580, PyTorch 2.11 and cuDNN 9.19"
RECORDED = {
    Case("resnet50", 1): PeerTimes(0.375, 0.408),
    Case("resnet50", 32): PeerTimes(1.359, 1.556),
    Case("mobilenetv2", 1): PeerTimes(0.404, 0.270),
    Case("mobilenetv2", 32): PeerTimes(1.347, 0.799),
    Case("unet", 1): PeerTimes(0.621, 0.593),
    Case("unet", 8): PeerTimes(3.536, 3.585),
    Case("yolov3", 1): PeerTimes(0.970, 0.792),
    Case("yolov3", 16): PeerTimes(5.422, 3.857),
    Case("c3d", 1): PeerTimes(0.512, 0.356),
    Case("c3d", 8): PeerTimes(2.864, 1.768),
    Case("bert", 1): PeerTimes(0.486, 0.386),
    Case("bert", 32): PeerTimes(1.947, 1.827),
}

SINGLE_ITEMS = [Case(network) for network in SIZES]
