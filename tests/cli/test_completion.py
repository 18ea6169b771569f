"""Shell completion, and the examples in --help."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parents[2] / "integrations" / "completion"


def offers(tare, *words):
    return tare("--complete", *words).stdout.split()


def test_it_offers_what_help_lists(tare):
    commands = re.findall(r"^  (\w+)  ", tare("--help").stdout, re.MULTILINE)
    assert offers(tare, "") == sorted(commands)
    for command in commands:
        text = tare(command, "--help").stdout
        flags = {flag.rstrip("=") for flag in offers(tare, command, "-")}
        assert flags and all(flag in text for flag in flags), command
        # Each has an example, which uses only flags that exist.
        example = re.search(rf"Examples?:\n +((tare )?{command} .*)", text)
        assert example, command
        used = shlex.split(example[1].split(" -- ")[0])
        assert {word.split("=")[0] for word in used if word.startswith("-")} <= flags


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["bu"], ["build"]),
        (["build", "--bu"], ["--budget"]),
        (["build", "--target", "orin-nano:"], ["orin-nano:jp5", "orin-nano:jp6", "orin-nano:jp7"]),
        (["build", "--precision=fp"], ["--precision=fp16", "--precision=fp32", "--precision=fp8"]),
        (["trtexec", "--onn"], ["--onnx="]),
        (["trtexec", "--onnx="], []),
        (["build", ""], []),
        (["build", "-o", ""], []),
        (["watch", "--", "ls", "-"], []),
        (["nothing", "-"], []),
        ([], []),
    ],
)
def test_words(tare, words, expected):
    assert offers(tare, *words) == expected


def test_bash_keeps_what_precedes_a_colon(tare_binary):
    script = """source "$0"; COMP_LINE='tare build --target orin-nano:j' COMP_POINT=99
                _tare "$1" j :; echo "${COMPREPLY[@]}" """
    said = subprocess.check_output(["bash", "-c", script, SCRIPTS / "tare.bash", tare_binary])
    assert said == b"jp5 jp6 jp7\n"


@pytest.mark.skipif(not shutil.which("fish"), reason="fish is not installed")
def test_fish(tare_binary):
    script = "set -p PATH $argv[2]; source $argv[1]; complete -C 'tare plan --precision fp'"
    command = ["fish", "--no-config", "-c", script, SCRIPTS / "tare.fish", tare_binary.parent]
    assert subprocess.check_output(command).split() == [b"fp16", b"fp32", b"fp8"]
