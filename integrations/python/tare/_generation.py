"""Generating tokens and text with a decoder."""

import itertools
import operator
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tare import _core
from tare._arrays import NumPy
from tare._building import BuildOptions, build
from tare._engine import Engine, StrPath, load
from tare._errors import ArgumentError
from tare._text import Messages, Tokenizer

if TYPE_CHECKING:
    from typing_extensions import Unpack


def integer(value: Any, what: str, bits: int = 63) -> int:
    try:
        if abs(number := operator.index(value)) < 2**bits:
            return number
    except TypeError:
        pass
    raise ArgumentError(f"{what} cannot be {value!r}")


class Generator:
    """One sequence of tokens at a time, with a cache of its own. Calls from threads take turns."""

    def __init__(
        self,
        engine: Engine,
        *,
        temperature: float = 0,
        top_k: int = 0,
        top_p: float = 1,
        seed: int = 0,
    ) -> None:
        self._ports = {port.name: port for port in engine.inputs}
        self._lock = threading.Lock()
        self._core = _core.Generator(engine._load())
        top_k, seed = integer(top_k, "top_k"), integer(seed, "the seed", 64) % 2**64
        self._core.set_sampling(float(temperature), top_k, float(top_p), seed)

    def start(self, prompt: Iterable[int] = (), inputs: Mapping[str, Any] | None = None) -> None:
        """Begins a new sequence. An encoder takes the prompt, or `inputs` such as sound."""
        tokens = [integer(token, "a token") for token in prompt]
        with self._lock:
            self._core.reset()
            for name, value in (inputs or {}).items():
                if name not in self._ports:
                    raise ArgumentError(f"the inputs are {list(self._ports)}, and not '{name}'")
                array = NumPy().convert(value, self._ports[name])
                self._core.write(name, list(array.shape), array.tobytes())
            (self._core.encode if self._core.takes_source else self._core.feed)(tokens)

    def feed(self, tokens: Iterable[int]) -> None:
        """Adds to the sequence, as the next turn of a chat does."""
        with self._lock:
            self._core.feed([integer(token, "a token") for token in tokens])

    def logits(self) -> np.ndarray[Any, np.dtype[np.float32]]:
        """What the next token would be chosen from."""
        with self._lock:
            return np.frombuffer(self._core.logits(), np.float32)

    def __len__(self) -> int:
        return self._core.length

    def __iter__(self) -> Iterator[int]:
        """Tokens, up to and with one that ends the text, or until the context is full."""
        while self._core.room > 0:
            with self._lock:
                token = self._core.next()
            yield token
            if self._core.is_end(token):
                return


def is_engine(path: StrPath) -> bool:
    if not Path(path).is_file():
        return False
    with open(path, "rb") as file:
        return file.read(4) == b"TARE"


def generate(
    model: StrPath | Engine,
    prompt: str | Messages | None = None,
    *,
    max_tokens: int = 256,
    temperature: float = 0,
    top_k: int = 0,
    top_p: float = 1,
    seed: int = 0,
    raw: bool = False,
    inputs: Mapping[str, Any] | None = None,
    tokenizer: StrPath | None = None,
    **options: "Unpack[BuildOptions]",
) -> Iterator[str]:
    """The text that follows a prompt, or answers it, in pieces as they are made.

    `model` is an exported folder, which is built first with `options`, or an engine or its path.
    Text is a user's message if the model has a chat template, unless it is `raw`. `tokenizer` is
    the folder with tokenizer.json, if that is not the model's.
    """
    if integer(max_tokens, "max_tokens") < 0:
        raise ArgumentError(f"max_tokens cannot be {max_tokens}")
    if tokenizer is None:
        if isinstance(model, Engine):
            raise ArgumentError("an engine holds no tokenizer: give its folder as `tokenizer`")
        tokenizer = model
    text = Tokenizer(tokenizer)
    tokens = [] if prompt is None else text.encode(prompt, raw)
    if not isinstance(model, Engine) and not is_engine(model):
        model = build(model, **options)
    elif options.keys() - {"device"}:
        raise ArgumentError(f"{list(options)} apply when a model is built, and not to an engine")
    elif not isinstance(model, Engine):
        model = load(os.fspath(model), device=options.get("device") or 0)
    generator = Generator(model, temperature=temperature, top_k=top_k, top_p=top_p, seed=seed)
    generator.start(tokens, inputs)
    return text.decode(itertools.islice(generator, max_tokens))
