"""Makes a network by name, with seeded weights. Nothing is downloaded."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from bench.zoo import custom

os.environ |= {"HF_HUB_OFFLINE": "1", "YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false"}

Inputs = tuple[Tensor, ...]
PICTURE = (3, 224, 224)
# Of torchvision's and timm's networks that do not take PICTURE.
SHAPES = {
    "deeplabv3_resnet50": (3, 520, 520),
    "lraspp_mobilenet_v3_large": (3, 520, 520),
    "inception_v3": (3, 299, 299),
    "mobilevit_s": (3, 256, 256),
    "r2plus1d_18": (3, 16, 112, 112),
    "s3d": (3, 16, 224, 224),
}
# Where the defaults are slow to draw, or far from what training leaves.
SETTINGS: dict[str, dict[str, Any]] = {
    "inception_v3": {"init_weights": False},
    "convnext_tiny": {"layer_scale": 0.1},
}


class Called(nn.Module):
    """A network whose arguments or results are not plain tensors."""

    def __init__(self, net: nn.Module, call: Callable[..., Tensor]) -> None:
        super().__init__()
        self.net, self.call = net, call

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.call(self.net, *inputs)


@dataclass(frozen=True)
class Transformer:
    model: str
    shape: tuple[int, ...]  # of one item; a single extent counts tokens, or samples of sound
    settings: dict[str, Any] = field(default_factory=dict)
    tokens: bool = False
    result: str = "last_hidden_state"


TRANSFORMERS = {
    "rtdetr-r18": Transformer(
        "RTDetrForObjectDetection",
        (3, 640, 640),
        {
            "backbone_config": {
                "model_type": "rt_detr_resnet",
                "layer_type": "basic",
                "depths": [2] * 4,
                "hidden_sizes": [64, 128, 256, 512],
                "out_indices": [2, 3, 4],
            },
            "encoder_in_channels": [128, 256, 512],
            "hidden_expansion": 0.5,
            "decoder_layers": 3,
            "num_labels": 80,
            "num_denoising": 0,
            "anchor_image_size": [640, 640],
            "freeze_backbone_batch_norms": False,
        },
        result="pred_boxes",
    ),
    "segformer-b0": Transformer(
        "SegformerForSemanticSegmentation", (3, 512, 512), {"num_labels": 19}, result="logits"
    ),
    "depth-anything-s": Transformer(
        "DepthAnythingForDepthEstimation", (3, 518, 518), result="predicted_depth"
    ),
    "whisper-base": Transformer(
        "WhisperModel",
        (80, 3000),
        {"d_model": 512, "encoder_layers": 6, "encoder_attention_heads": 8, "encoder_ffn_dim": 2048}
        | {"decoder_layers": 1, "decoder_attention_heads": 8},
    ),
    "wav2vec2-base": Transformer("Wav2Vec2Model", (160000,)),
    "hubert-base": Transformer("HubertModel", (80000,)),
    "clip-vision": Transformer("CLIPVisionModel", PICTURE),
    "siglip-vision": Transformer("SiglipVisionModel", PICTURE),
    "bert-384": Transformer("BertModel", (384,), tokens=True),
    "roberta-256": Transformer("RobertaModel", (256,), {"num_hidden_layers": 6}, tokens=True),
    "t5-encoder": Transformer("T5EncoderModel", (512,), tokens=True),
    "gpt2-512": Transformer("GPT2Model", (512,), {"use_cache": False}, tokens=True),
    "llama-512": Transformer(
        "LlamaModel",
        (512,),
        {"hidden_size": 1024, "intermediate_size": 3072, "num_hidden_layers": 6}
        | {"num_attention_heads": 8, "num_key_value_heads": 2, "use_cache": False},
        tokens=True,
    ),
}


def from_transformers(name: str, batch: int) -> tuple[nn.Module, Inputs]:
    import transformers

    entry = TRANSFORMERS[name]
    kind = getattr(transformers, entry.model)
    net = kind(kind.config_class(**entry.settings))
    if name == "whisper-base":
        net = net.encoder
    if name == "depth-anything-s":  # as it comes, every depth would be 0
        net.head.activation2 = nn.Identity()
        for layer in net.modules():
            if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
                nn.init.kaiming_normal_(layer.weight)
    if not entry.tokens:
        return Called(net, lambda n, x: n(x)[entry.result]), (torch.randn(batch, *entry.shape),)

    (length,) = entry.shape
    places = torch.arange(length)
    attended = places < torch.randint(length // 2, length + 1, (batch, 1, 1, 1))
    if entry.settings.get("use_cache") is False:  # a decoder
        attended = attended & (places <= places[:, None])

    def call(net: nn.Module, ids: Tensor, mask: Tensor) -> Tensor:
        return net(ids, attention_mask=mask)[entry.result]

    return Called(net, call), (torch.randint(1000, 30000, (batch, length)), attended)


def from_ultralytics(name: str) -> nn.Module:
    from ultralytics import YOLO

    net = YOLO(f"{name}.yaml", verbose=False).model
    settle_batch_norms(net, (torch.randn(2, 3, 256, 256),))
    head = net.fuse(verbose=False).model[-1]
    head.export, head.format = True, "onnx"
    return net


def from_vision(name: str, batch: int) -> tuple[nn.Module, Inputs]:
    import timm
    from torchvision import models

    x = torch.randn(batch, *SHAPES.get(name, PICTURE))
    if name not in models.list_models():
        return timm.create_model(name), (x,)
    if name in models.list_models(models.segmentation):
        return Called(models.get_model(name, weights_backbone=None), lambda n, x: n(x)["out"]), (x,)
    if name in models.list_models(models.optical_flow):
        return Called(models.get_model(name), lambda n, a, b: n(a, b, 4)[-1]), (x, x.roll(3, -1))
    return models.get_model(name, **SETTINGS.get(name, {})), (x,)


@torch.no_grad()
def settle_batch_norms(net: nn.Module, inputs: Inputs) -> None:
    """Fits them to one batch, or else seeded weights would drive activations to 0 or past fp16."""
    norms = [m for m in net.eval().modules() if isinstance(m, nn.BatchNorm2d | nn.BatchNorm3d)]
    for norm in norms:
        norm.momentum = 1
        norm.train().weight.fill_(0.5)
        norm.bias.fill_(0.5)
    if norms:
        net(*inputs)
    net.eval()


def make(name: str, batch: int, device: str) -> tuple[nn.Module, Inputs]:
    torch.manual_seed(0)
    if name in custom.NETWORKS:
        factory, shape = custom.NETWORKS[name]
        net, inputs = factory(), (torch.randn(batch, *shape),)
    elif name.startswith("yolo"):
        net, inputs = from_ultralytics(name), (torch.randn(batch, 3, 640, 640),)
    else:
        net, inputs = (from_transformers if name in TRANSFORMERS else from_vision)(name, batch)
    net, inputs = net.to(device), tuple(x.to(device) for x in inputs)
    settle_batch_norms(net, tuple(torch.cat([x, x.flip(-1)]) for x in inputs))
    return net.requires_grad_(False), inputs
