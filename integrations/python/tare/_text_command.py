"""The text half of `tare generate`, which that command becomes when it is given no --tokens."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from typing import Any

from tare._command import environment, program
from tare._errors import ArgumentError, Error
from tare._text import Tokenizer


def command(request: Mapping[str, Any], words: list[str]) -> int:
    """Runs `tare generate` on tokens, in a process of its own, which a budget then bounds."""
    tokenizer = Tokenizer(request["tokenizer"])
    prompt = request["prompt"]
    tokens = [] if prompt is None else tokenizer.encode(prompt, request["raw"])
    with subprocess.Popen(
        [program(), words[0], "--tokens=-", *words[1:]],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        encoding="utf-8",
        env=environment(),
    ) as child:
        assert child.stdin and child.stdout
        with child.stdin:
            child.stdin.write(",".join(map(str, tokens)))
        if not request["json"]:
            for piece in tokenizer.decode(map(int, child.stdout)):
                print(piece, end="", flush=True)
        elif result := json.loads(child.stdout.read() or "{}"):
            if "tokens" in result:
                result["text"] = "".join(tokenizer.decode(result["tokens"]))
            print(json.dumps(result, indent=2), end="")
        print(flush=True)
    return child.returncode if child.returncode >= 0 else 128 - child.returncode


def main() -> int:
    request = json.loads(sys.argv[1])
    try:
        return command(request, sys.argv[2:])
    except Error as error:
        if request["json"]:
            print(json.dumps({"error": str(error)}))
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, ArgumentError) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as into `head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141


if __name__ == "__main__":
    sys.exit(main())
