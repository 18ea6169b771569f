"""Exports four transformer models for bench.encoders, with inputs and PyTorch's outputs.

    python -m bench.encoders_export FOLDER [--seeded] [NAME...]

Needs torch, transformers and timm. Trained weights come from huggingface.co; with --seeded they are
random and nothing is downloaded.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import transformers as hub
from onnx import numpy_helper

Inputs = dict[str, torch.Tensor]

# The class, the trained model's name, and what its configuration changes of the class's defaults.
MODELS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "vit": ("ViTForImageClassification", "google/vit-base-patch16-224", {"num_labels": 1000}),
    "detr": ("DetrForObjectDetection", "facebook/detr-resnet-50", {"num_labels": 91}),
    "minilm": (
        "BertModel",
        "sentence-transformers/all-MiniLM-L6-v2",
        {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536},
    ),
    "whisper": ("WhisperModel", "openai/whisper-tiny", {}),
}
OUTPUTS = {"vit": ["logits"], "detr": ["logits", "pred_boxes"]}
LARGE_BYTES = 1 << 15  # above any bias or norm's parameters


class Exported(torch.nn.Module):
    """Takes and gives plain tuples."""

    def __init__(self, net: torch.nn.Module, inputs: list[str], outputs: list[str]) -> None:
        super().__init__()
        self.net, self.inputs, self.outputs = net, inputs, outputs

    def forward(self, *values: torch.Tensor) -> tuple[torch.Tensor, ...]:
        results = self.net(**dict(zip(self.inputs, values, strict=True)))
        return tuple(results[name] for name in self.outputs)


def sentences(batch: int, length: int) -> Inputs:
    """Of falling lengths, padded to the first."""
    lengths = torch.linspace(length, 1, batch + 1)[:-1, None]
    mask = (torch.arange(length) < lengths).long()
    return {"input_ids": torch.randint(1000, 30000, (batch, length)) * mask, "attention_mask": mask}


def samples(name: str) -> list[Inputs]:
    if name == "minilm":
        return [sentences(3, 41), sentences(1, 1), sentences(8, 256)]
    if name == "whisper":
        return [{"input_features": torch.randn(1, 80, 3000) / 2}]
    size = (224, 224) if name == "vit" else (480, 640)
    return [{"pixel_values": torch.nn.functional.interpolate(torch.randn(1, 3, 30, 40), size)}]


def set_weights_apart(path: Path) -> None:
    """Each large tensor records its deviation, from which bench.encoders can seed it again."""
    model = onnx.load(path)
    path.with_suffix(".weights").unlink(missing_ok=True)
    for tensor in model.graph.initializer:
        if len(tensor.raw_data) >= LARGE_BYTES and tensor.data_type == onnx.TensorProto.FLOAT:
            tensor.doc_string = str(numpy_helper.to_array(tensor).std())
            onnx.external_data_helper.set_external_data(tensor, path.with_suffix(".weights").name)
    onnx.save(model, path)


def export(name: str, folder: Path, seeded: bool) -> None:
    torch.manual_seed(0)
    class_name, source, changes = MODELS[name]
    kind = getattr(hub, class_name)
    net = kind(kind.config_class(**changes)) if seeded else kind.from_pretrained(source)
    cases = samples(name)
    inputs, outputs = list(cases[0]), OUTPUTS.get(name, ["last_hidden_state"])
    net = Exported(net.encoder if name == "whisper" else net, inputs, outputs).eval()
    for i, case in enumerate(cases):
        results = dict(zip(outputs, net(*case.values()), strict=True))
        for role, tensors in (("inputs", case), ("outputs", results)):
            arrays: dict[str, Any] = {key: value.numpy() for key, value in tensors.items()}
            np.savez(folder / f"{name}.{i}.{role}.npz", **arrays)

    axes = {key: {0: "batch", 1: "length"} for key in inputs} if name == "minilm" else None
    path = folder / f"{name}.onnx"
    torch.onnx.export(
        net,
        tuple(cases[0].values()),
        path,
        input_names=inputs,
        output_names=outputs,
        dynamic_axes=axes,
        opset_version=18,
        dynamo=False,
    )
    set_weights_apart(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(MODELS), metavar="NAME")
    parser.add_argument("--seeded", action="store_true", help="random weights, with no download")
    options = parser.parse_intermixed_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.names:
        with torch.no_grad():
            export(name, options.folder, options.seeded)


if __name__ == "__main__":
    main()
