"""Text to tokens and back, by a model's own files."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

from tare._engine import StrPath
from tare._errors import ArgumentError, Error

Messages = Sequence[Mapping[str, Any]]


def folder_of(path: StrPath) -> Path:
    """The nearest with a tokenizer. A model may lie in a folder onnx/ below that."""
    start = Path(path) if Path(path).is_dir() else Path(path).absolute().parent
    for folder in (start, start.parent) if start.name == "onnx" else (start,):
        if (folder / "tokenizer.json").is_file():
            return folder
    raise Error(f"{start} has no tokenizer.json; name a folder that has as the tokenizer")


def refuse_messages(message: str) -> NoReturn:
    raise ArgumentError(f"the chat template refuses the messages: {message}")


class Tokenizer:
    def __init__(self, path: StrPath) -> None:
        try:
            import tokenizers
        except ImportError:
            raise Error("text needs more packages: pip install 'tare-infer[text]'") from None
        folder = folder_of(path)

        def read(name: str) -> str | None:
            return (folder / name).read_text("utf-8-sig") if (folder / name).is_file() else None

        try:
            self._tokenizer = tokenizers.Tokenizer.from_str(
                (folder / "tokenizer.json").read_text("utf-8-sig")
            )
            self._settings = dict(json.loads(read("tokenizer_config.json") or "{}"))
            self._template = read("chat_template.jinja") or self._settings.get("chat_template")
        except Exception as error:  # which is all that tokenizers raises
            raise Error(f"the tokenizer in {folder} cannot be read: {error}") from None
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        if isinstance(self._template, list):
            self._template = {one["name"]: one["template"] for one in self._template}.get("default")

    def encode(self, prompt: str | Messages, raw: bool = False) -> list[int]:
        """Text is a user's message if the model has a chat template, unless it is `raw`."""
        is_chat = not isinstance(prompt, str) or (bool(self._template) and not raw)
        text = self._render(prompt) if is_chat else prompt
        return list(self._tokenizer.encode(text, add_special_tokens=not is_chat).ids)

    def decode(self, tokens: Iterable[int]) -> Iterator[str]:
        """Each piece of text as soon as its characters are whole."""
        from tokenizers.decoders import DecodeStream

        stream = DecodeStream(skip_special_tokens=True)
        for token in tokens:
            if piece := stream.step(self._tokenizer, token):
                yield piece

    def _render(self, prompt: str | Messages) -> str:
        import jinja2
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        if not self._template:
            raise ArgumentError("the model has no chat template, so its prompt is plain text")
        jinja = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        jinja.filters["tojson"] = lambda x, **how: json.dumps(x, **{"ensure_ascii": False} | how)
        names = {
            name: token.get("content") if isinstance(token, dict) else token
            for name, token in self._settings.items()
            if name.endswith("_token") and token
        }
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        try:
            return jinja.from_string(self._template).render(
                messages=messages,
                add_generation_prompt=True,
                raise_exception=refuse_messages,
                strftime_now=lambda how: datetime.now().strftime(how),
                **names,
            )
        except jinja2.TemplateError as error:
            raise Error(f"the model's chat template fails: {error}") from None
