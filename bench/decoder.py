"""Tokens a second of a seeded decoder of Qwen3-0.6B's shape, beside PyTorch in a CUDA graph.

python -m bench.decoder TARE FOLDER [--weights fp16|int4] [--layers N] [--no-pytorch]
"""

import argparse
import json
import subprocess
import time
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

WIDTH, HEADS, KEY_HEADS, DEPTH, INNER, VOCABULARY = 1024, 16, 8, 128, 3072, 151936
CONTEXT, PROMPT, TOKENS = 512, 128, 256
BLOCK = 32


class Writer:
    """The graph as onnxruntime-genai's builder writes it, with the weights in a file beside it."""

    def __init__(self, data: BinaryIO, four_bits: bool) -> None:
        self.graph = helper.make_graph([], "decoder", [], [])
        self.data = data
        self.four_bits = four_bits
        self.random = np.random.default_rng(0)
        self.noise = self.random.standard_normal(1_000_003, np.float32).astype(np.float16)

    def constant(self, array: Any) -> str:
        name = f"weight{len(self.graph.initializer)}"
        if array.nbytes < 4096:
            self.graph.initializer.append(numpy_helper.from_array(array, name))
            return name
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        tensor = self.graph.initializer.add(name=name, data_type=kind, dims=array.shape)
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="model.data")
        tensor.external_data.add(key="offset", value=str(self.data.tell()))
        self.data.write(array.tobytes())
        return name

    def normal(self, scale: float, *shape: int) -> str:
        noise = np.roll(self.noise, self.random.integers(self.noise.size)) * np.float16(scale)
        return self.constant(np.resize(noise, shape))

    def add(self, kind: str, *inputs: str, outputs: Any = 1, **attributes: Any) -> Any:
        prefix = f"{kind}{len(self.graph.node)}"
        names = [f"{prefix}.{i}" for i in range(outputs)] if isinstance(outputs, int) else outputs
        self.graph.node.append(helper.make_node(kind, inputs, names, **attributes))
        return names if len(names) > 1 else names[0]

    def product(self, x: str, depth: int, columns: int, **outputs: Any) -> Any:
        if not self.four_bits:
            return self.add("MatMul", x, self.normal(depth**-0.5, depth, columns), **outputs)
        packed = self.random.integers(0, 256, (columns, depth // BLOCK, BLOCK // 2), np.uint8)
        scales = self.normal(depth**-0.5 / 4, columns * depth // BLOCK)
        sizes = {"K": depth, "N": columns, "bits": 4, "block_size": BLOCK}
        inputs = (x, self.constant(packed), scales)
        return self.add("MatMulNBits", *inputs, domain="com.microsoft", **sizes, **outputs)

    def norm(self, x: str, width: int) -> Any:
        gain = self.constant(np.ones(width, np.float16))
        return self.add("SimplifiedLayerNormalization", x, gain, axis=-1, epsilon=1e-6)

    def head_norm(self, x: str, heads: int) -> Any:
        x = self.add("Reshape", x, self.constant(np.array([0, -1, DEPTH])))
        shape = self.constant(np.array([0, -1, heads * DEPTH]))
        return self.add("Reshape", self.norm(x, DEPTH), shape)

    def layer(self, x: str, number: int, shared: list[str]) -> Any:
        past = [f"past_key_values.{number}.{part}" for part in ("key", "value")]
        present = [f"present.{number}.{part}" for part in ("key", "value")]
        for names, side in ((past, self.graph.input), (present, self.graph.output)):
            shape: list[int | str] = ["batch", KEY_HEADS, f"{names[0][:4]}_sequence_length", DEPTH]
            side.extend(helper.make_tensor_value_info(n, TensorProto.FLOAT16, shape) for n in names)
        normed = self.norm(x, WIDTH)
        q = self.head_norm(self.product(normed, WIDTH, HEADS * DEPTH), HEADS)
        k = self.head_norm(self.product(normed, WIDTH, KEY_HEADS * DEPTH), KEY_HEADS)
        v = self.product(normed, WIDTH, KEY_HEADS * DEPTH)
        how = {"num_heads": HEADS, "kv_num_heads": KEY_HEADS, "do_rotary": 1}
        outputs = [f"attended{number}", *present]
        inputs = (q, k, v, *past, *shared)
        self.add("GroupQueryAttention", *inputs, outputs=outputs, domain="com.microsoft", **how)
        x = self.add("Add", x, self.product(outputs[0], HEADS * DEPTH, WIDTH))
        normed = self.norm(x, WIDTH)
        gate = self.product(normed, WIDTH, INNER)
        gate = self.add("Mul", gate, self.add("Sigmoid", gate))
        inner = self.add("Mul", gate, self.product(normed, WIDTH, INNER))
        return self.add("Add", x, self.product(inner, INNER, WIDTH))

    def model(self, layers: int) -> onnx.ModelProto:
        for name, length in (("input_ids", "sequence_length"), ("attention_mask", "total_length")):
            port = helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", length])
            self.graph.input.append(port)
        one = self.constant(np.array([1]))
        last = self.add("Sub", self.add("ReduceSum", "attention_mask", one, keepdims=0), one)
        total = self.add("Gather", self.add("Shape", "attention_mask"), self.constant(np.array(1)))
        shared = [self.add("Cast", x, to=TensorProto.INT32) for x in (last, total)]
        angles = np.arange(CONTEXT)[:, None] * 1e6 ** -(np.arange(0, DEPTH, 2) / DEPTH)
        shared += [self.constant(f(angles).astype(np.float16)) for f in (np.cos, np.sin)]
        x = self.add("Gather", self.normal(1, VOCABULARY, WIDTH), "input_ids")
        for number in range(layers):
            x = self.layer(x, number, shared)
        self.product(self.norm(x, WIDTH), WIDTH, VOCABULARY, outputs=["logits"])
        self.graph.output.append(helper.make_tensor_value_info("logits", TensorProto.FLOAT16, None))
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(self.graph, opset_imports=opsets, ir_version=10)


def build(tare: str, folder: Path, weights: str, layers: int, target: str = "cuda") -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "model.data", "wb") as data:
        onnx.save(Writer(data, weights == "int4").model(layers), folder / "model.onnx")
    engine = folder / f"{weights}.tare"
    flags = ["--target", target, "--fp16", "--context", str(CONTEXT), "-o", str(engine)]
    subprocess.run([tare, "build", folder, *flags], check=True, stdout=subprocess.DEVNULL)
    return engine


def tare_rate(tare: str, engine: Path) -> float:
    flags = ["--tokens", ",".join(["7"] * PROMPT), "--max-tokens", str(TOKENS), "--json"]
    report = json.loads(subprocess.check_output([tare, "generate", engine, *flags]))
    return float(report["tokens_per_second"])


def pytorch_rate(layers: int) -> float:
    """transformers' model with a static cache. Each token is one graph, and is read by the host."""
    import torch
    import transformers

    sizes = {"hidden_size": WIDTH, "intermediate_size": INNER, "vocab_size": VOCABULARY}
    heads = {"num_attention_heads": HEADS, "num_key_value_heads": KEY_HEADS, "head_dim": DEPTH}
    config = transformers.Qwen3Config(num_hidden_layers=layers, **sizes, **heads)
    with torch.device("cuda"), torch.inference_mode():
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float16).eval()
        cache = transformers.StaticCache(config=config, max_cache_len=CONTEXT)
        model(input_ids=torch.full((1, PROMPT), 7), past_key_values=cache)
        token, position = torch.full((1, 1), 7), torch.full((1, 1), PROMPT)

        def step() -> None:
            logits = model(input_ids=token, position_ids=position, past_key_values=cache).logits
            token.copy_(logits.argmax(-1))
            position.add_(1)

        for _ in range(3):
            step()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            step()
        graph.replay()
        token.item()
        start = time.perf_counter()
        for _ in range(TOKENS):
            graph.replay()
            token.item()
        return TOKENS / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tare")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--weights", choices=["fp16", "int4"], default="fp16")
    parser.add_argument("--layers", type=int, default=28)
    parser.add_argument("--no-pytorch", action="store_true")
    given = parser.parse_args()
    engine = build(given.tare, given.folder, given.weights, given.layers)
    print(f"tare, {given.weights}: {tare_rate(given.tare, engine):.0f} tokens a second")
    if not given.no_pytorch:
        print(f"PyTorch, fp16: {pytorch_rate(given.layers):.0f} tokens a second")


if __name__ == "__main__":
    main()
