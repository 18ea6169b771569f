"""Dependencies point one way. docs/architecture.md says what each part is."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

# What each part of src/ stands on. It may also include what those stand on, and the public headers.
USES = {
    "base": [],
    "engine": ["base"],
    "graph": ["base"],
    "io": ["graph"],
    "import": ["io", "engine"],
    "passes": ["graph"],
    "plan": ["passes", "engine"],
    "cpu/kernels": ["cpu/runtime"],
    "cpu/runtime": ["cpu/kernels", "engine"],
    "cpu": ["cpu/runtime", "plan"],
    "cuda/runtime": ["engine"],
    "cuda": ["cuda/runtime", "plan"],
    "runtime": ["cpu/runtime", "cuda/runtime"],
    "quantise": ["passes", "io"],
    "builder": ["import", "passes", "quantise", "cpu", "cuda"],
    "report": ["cuda/runtime"],
    "vision": ["builder", "runtime"],
    "cli/common": ["builder", "runtime", "report"],
    "cli/trtexec": ["cli/common"],
    "cli/commands": ["cli/common", "vision"],
    "cli": ["cli/commands", "cli/trtexec"],
}


def includes(folder):
    """Each header of src/ that a file under the folder includes."""
    for file in sorted(folder.rglob("*")):
        if file.suffix not in (".h", ".c", ".cpp"):
            continue
        for name in re.findall(r'^\s*#\s*include\s*["<](.*)[">]', file.read_text(), re.MULTILINE):
            beside = (file.parent / name).resolve()
            header = beside if beside.is_file() else ROOT / "src" / name
            if header.is_file() and header.is_relative_to(ROOT / "src"):
                yield file.relative_to(ROOT), header.relative_to(ROOT)


def part_of(path):
    parts = [part for part in USES if path.is_relative_to(f"src/{part}")]
    assert parts, f"{path} is in no part; give its folder a place in USES"
    return max(parts, key=len)


def allowed_in(part):
    found = [part]
    for one in found:
        found += [used for used in USES[one] if used not in found]
    return found


def test_a_part_includes_only_what_it_stands_on():
    pairs = list(includes(ROOT / "src"))
    assert len(pairs) > 1000
    wrong = [f"{f} includes {h}" for f, h in pairs if part_of(h) not in allowed_in(part_of(f))]
    assert not wrong, "\n".join(wrong)


OUTSIDE = ["include", "examples", *(f"integrations/{p.name}" for p in ROOT.glob("integrations/*/"))]


@pytest.mark.parametrize("folder", sorted(OUTSIDE))
def test_all_else_keeps_to_the_public_api(folder):
    wrong = [f"{file} includes {header}" for file, header in includes(ROOT / folder)]
    assert not wrong, "\n".join(wrong)
