"""tare explain and tare diff on tare's own engines."""

import json

import pytest

PLANE = 64 * 64 * 4  # bytes in one channel of the small engine


def test_the_parts_add_up_to_the_peak(tare, engine):
    report = tare.json("explain", engine)
    assert report["peak"] == report["host"]["peak"] == sum(report["host"]["parts"].values())
    assert report["peak"] == sum(line["bytes"] for line in report["lines"])
    assert report["device"]["peak"] == report["device"]["startup"] == 0
    assert report["host"]["parts"]["io"] == 2 * 16 * PLANE
    assert report["file_bytes"] == engine.stat().st_size


def test_names_the_tensors_at_the_peak_and_the_largest_weights(tare, engine):
    report = tare.json("explain", engine)
    arena = report["arena"]
    assert report["steps"][arena["peak_step"]]["name"] == "narrow"
    assert [tensor for tensor in arena["at_peak"] if "scratch" not in tensor["name"]] == [
        {"name": "wide.out", "bytes": 128 * PLANE},
        {"name": "narrow.out", "bytes": 64 * PLANE},
    ]
    assert sum(tensor["bytes"] for tensor in arena["at_peak"]) == arena["lower_bound"]
    assert report["weights"][0]["name"] == "narrow.weight"
    assert 0 <= report["weights"][0]["bytes"] - 64 * 128 * 9 * 4 < 256  # packing may pad it


def test_fits_one_screen_until_steps_are_asked_for(tare, engine):
    lines = tare("explain", engine).stdout.splitlines()
    assert len(lines) <= 40
    assert max(map(len, lines)) <= 100
    text = tare("explain", engine, "--steps").stdout
    for step in tare.json("explain", engine)["steps"]:
        assert f"{step['name']}: {step['tactic']}" in text
        assert all(f"not {rival['tactic']}" in text for rival in step["rivals"])


def test_each_saving_is_what_building_that_way_gives(tare, convolutions):
    engine = convolutions("large", {"a": 64, "b": 64, "c": 16}, size=256)
    report = tare.json("explain", engine)
    savings = [plan for plan in report["alternatives"] if plan["peak"] < report["peak"]]
    assert savings
    for plan in savings:
        options = ["--target", "cpu", "--threads", 1, *plan["flags"].split()]
        built = tare.json("explain", engine.with_suffix(".onnx"), *options)
        assert plan["peak"] == built["peak"]


def test_max_is_exact(tare, engine):
    peak = tare.json("explain", engine)["peak"]
    tare("explain", engine, "--max", f"{peak}B")
    refused = tare("explain", engine, "--max", f"{peak - 1}B", "--json", status=3)
    assert "1 B over --max" in refused.stderr
    assert json.loads(refused.stdout)["peak"] == peak


def test_takes_times_only_from_the_same_engine(tare, engine, convolutions, tmp_path):
    profile = tmp_path / "profile.json"
    profile.write_text(tare("bench", engine, "--profile", "--json").stdout)
    measured = [step["ms"] for step in json.loads(profile.read_text())["steps"]]
    steps = tare.json("explain", engine, "--profile", profile)["steps"]
    assert [step["ms"] for step in steps] == pytest.approx(measured)
    other = convolutions("other", {"elsewhere": 16})
    assert "has no time for" in tare("explain", other, "--profile", profile, status=1).stderr


def test_refuses_to_overwrite_its_input_or_to_ignore_an_option(tare, engine):
    before = engine.read_bytes()
    assert "would overwrite" in tare("explain", engine, "--html", engine, status=2).stderr
    assert engine.read_bytes() == before
    assert "--fp16 applies when" in tare("explain", engine, "--fp16", status=2).stderr


def test_refuses_to_overwrite_the_file_on_its_standard_input(tare, tmp_path):
    log, text = tmp_path / "tegrastats.log", "RAM 1500/3964MB (lfb 4x2MB) SWAP 0/1982MB\n"
    log.write_text(text)
    with log.open() as source:
        refusal = tare("explain", "-", "--html", log, stdin=source, status=2).stderr
    assert "would overwrite" in refusal and log.read_text() == text


def test_a_name_cannot_control_the_terminal(tare, convolutions):
    text = tare("explain", convolutions("escape", {"a\x1b[2J": 32, "b": 16}), "--steps").stdout
    assert "a?[2J" in text
    assert "\x1b" not in text


@pytest.mark.parametrize(
    ("layers", "options", "size"),
    [
        ({"first": 32, "wide": 256, "narrow": 64, "last": 16}, [], 64),
        ({"first": 32, "wide": 128, "narrow": 64, "last": 16}, [], 96),
        ({"first": 32, "wide": 128, "narrow": 64, "last": 16}, ["--weight-type", "fp16"], 64),
        ({"unrelated": 48, "model": 5}, [], 33),
    ],
)
def test_a_diff_sums_exactly(tare, engine, convolutions, layers, options, size):
    other = convolutions("changed", layers, *options, size=size)
    diff = tare.json("diff", engine, other)
    growth = {
        "file": other.stat().st_size - engine.stat().st_size,
        "footprint": tare.json("explain", other)["peak"] - tare.json("explain", engine)["peak"],
    }
    for key, change in growth.items():
        assert sum(row[key] for row in diff["changes"]) == diff[key]["change"] == change
    sizes = [abs(row["footprint"]) for row in diff["changes"]]
    assert sizes == sorted(sizes, reverse=True)


def test_a_diff_puts_bytes_and_fusions_on_the_layers_that_changed(tare, engine, convolutions):
    layers = {"first": 32, "wide": 256, "narrow": 64, "added": 64, "last": 16}
    diff = tare.json("diff", engine, convolutions("wider", layers, relu=["first"]))
    rows = {row["name"]: row for row in diff["changes"]}
    assert rows["wide"]["file"] == 128 * 32 * 9 * 4
    assert rows["wide"]["footprint"] == rows["wide"]["file"] + 128 * PLANE
    assert rows["added"]["only_in"] == "b"
    assert "first.relu" in rows["first"]["fusion"]["b"]
    assert rows["first"]["file"] == 0


def test_an_engine_does_not_differ_from_itself(tare, engine):
    assert tare.json("diff", engine, engine, "--max-growth", "0")["changes"] == []


def test_max_growth_takes_a_size_or_a_share(tare, engine, convolutions):
    larger = convolutions("larger", {"first": 32, "wide": 512, "last": 16})
    footprint = tare.json("diff", engine, larger)["footprint"]
    percent = 100 * footprint["change"] / footprint["a"]
    tare("diff", engine, larger, "--max-growth", f"{footprint['change']}B")
    tare("diff", engine, larger, "--max-growth", f"{footprint['change'] - 1}B", status=3)
    tare("diff", engine, larger, "--max-growth", f"{percent + 0.1}%")
    tare("diff", engine, larger, "--max-growth", f"{percent - 0.1}%", status=3)
    tare("diff", larger, engine, "--max-growth", "0")
    tare("diff", engine, larger, "--max-growth", "lots", status=2)
