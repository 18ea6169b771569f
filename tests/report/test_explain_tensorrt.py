"""tare explain and tare diff on the output of TensorRT and tegrastats."""

import json
import re

import pytest

MIB = 1 << 20
MANAGED = "[TRT] [MemUsageChange] TensorRT-managed allocation in"
FRAGMENT = f"""\
[I] [TRT] Loaded engine size: 581 MiB
[I] {MANAGED} engine deserialization: CPU +0, GPU +580, now: CPU 0, GPU 580 (MiB)
[I] {MANAGED} IExecutionContext creation: CPU +0, GPU +6, now: CPU 0, GPU 586 (MiB)
"""


@pytest.fixture
def explain(tare, tmp_path):
    """The JSON for a file with this content."""

    def run(content):
        path = tmp_path / "pasted"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return tare.json("explain", path)

    return run


def test_586_is_weights_and_activations_and_not_the_context(tare, explain):
    (run,) = explain(FRAGMENT)["runs"]
    assert (run["weights"], run["activations"], run["held"]) == (580 * MIB, 6 * MIB, 586 * MIB)
    text = " ".join(tare("explain", "-", input=FRAGMENT).stdout.split())
    assert "weights 580 MiB" in text
    assert "activations 6 MiB" in text
    assert "The CUDA context and libraries are not included" in text
    assert "CUDA context not in this log" in text


@pytest.mark.parametrize(
    "content",
    [
        FRAGMENT.replace("\n", "\r\n"),
        FRAGMENT.replace("\n", "\r"),
        FRAGMENT.replace(" ", "\N{NO-BREAK SPACE}"),
        FRAGMENT.replace(", ", ",   ").rstrip(),
        FRAGMENT.replace("[I]", "\x1b[1;32m> [I]").replace("+580", "\x1b[0m+580"),
        FRAGMENT.encode("utf-8-sig"),
        FRAGMENT.encode("utf-16"),
        ("\ufeff" + FRAGMENT).encode("utf-16-be"),
    ],
    ids=["crlf", "cr", "no-break", "spaces", "colour", "bom", "utf-16", "utf-16-be"],
)
def test_a_log_reads_the_same_however_it_was_saved(explain, content):
    assert explain(content) == explain(FRAGMENT)


def test_an_application_s_engines_and_contexts_are_kept_apart(explain):
    context = f"{MANAGED} IExecutionContext creation: CPU +0, GPU +6, now: CPU 0, GPU 592 (MiB)\n"
    other = f"{MANAGED} engine deserialization: CPU +0, GPU +40, now: CPU 0, GPU 632 (MiB)\n"
    first, second = explain(FRAGMENT + context + other)["runs"]
    assert (first["activations"], first["contexts"], first["held"]) == (6 * MIB, 2, 592 * MIB)
    assert (second["weights"], second["activations"], second["file_bytes"]) == (
        40 * MIB,
        None,
        None,
    )


def changed(what, by, now):
    return f"{MANAGED} {what}: CPU +0, GPU {by:+}, now: CPU 0, GPU {now} (MiB)\n"


def test_a_counter_that_falls_is_no_size(explain):
    log = "[TRT] Loaded engine size: 3 MiB\n" + changed("engine deserialization", -9, 50)
    (run,) = explain(log + changed("IExecutionContext creation", -2, 48))["runs"]
    assert (run["weights"], run["activations"], run["held"]) == (None, None, 48 * MIB)


def test_engines_that_load_side_by_side_get_their_own_weights_or_none(explain):
    log = "".join(f"[TRT] Loaded engine size: {size} MiB\n" for size in (90, 8, 31))
    log += "".join(changed("engine deserialization", by, 200) for by in (7, 119, 88))
    runs = explain(log + changed("IExecutionContext creation", 5, 205))["runs"]
    assert [run["weights"] for run in runs] == [88 * MIB, 7 * MIB, None]
    assert [run["activations"] for run in runs] == [None] * 3


def test_a_total_with_the_workspace_limit_in_it_is_not_the_activations(explain):
    log = "[TRT] Total Activation Memory: 8594325504\n[TRT] Detected 1 inputs and 1 output\n"
    assert explain(log)["runs"][0]["activations"] is None
    assert explain(log + "[TRT] Total Activation Memory: 4096\n")["runs"][0]["activations"] == 4096


def test_a_container_s_log_with_json_on_each_line(explain):
    log = "".join(json.dumps({"log": line}) + "\n" for line in FRAGMENT.splitlines())
    assert explain(log)["runs"][0]["weights"] == 580 * MIB


def test_overlapping_figures_are_not_added(explain):
    build = "[TRT] Total Device Persistent Memory: 2097152\n[TRT] Total Scratch Memory: 1048576\n"
    (run,) = explain(build + FRAGMENT)["runs"]
    assert (run["activations"], run["persistent"], run["held"]) == (6 * MIB, None, 586 * MIB)


def test_the_workspace_limit_is_not_taken_for_activations(explain):
    log = (
        "&&&& RUNNING TensorRT.trtexec # trtexec\n[I] Workspace: 1024 MB\n"
        "[V] [TRT] Block size 1073741824\n[V] [TRT] Block size 5000\n"
        "[V] [TRT] Total Activation Memory: 1073746824\n"
    )
    assert explain(log)["runs"][0]["activations"] == 5000


@pytest.mark.parametrize(("version", "warns"), [("100300", True), ("8600", False)])
def test_warns_of_a_workspace_that_trtexec_reads_as_bytes(explain, version, warns):
    command = "trtexec --memPoolSize=workspace:1024MiB"
    log = f"&&&& RUNNING TensorRT.trtexec [TensorRT v{version}] # {command}\n"
    assert any("taken as bytes" in point for point in explain(log)["runs"][0]["advice"]) == warns


@pytest.mark.parametrize("content", ["", "Dear diary\n", '{"a": 1}', "[1, 2]", "[" * 500])
def test_refuses_an_unrelated_file(tare, tmp_path, content):
    (tmp_path / "notes").write_text(content)
    assert "tare reads its own engines" in tare("explain", tmp_path / "notes", status=1).stderr


def test_a_log_has_no_peak_to_check(tare):
    assert "holds no peak" in tare("explain", "-", "--max", "1G", input=FRAGMENT, status=2).stderr


def test_reads_json_from_a_forum_post(explain):
    layers = '{"Layers": ["a + b"]}'
    assert explain(f"```json\n{layers}\n```\n") == explain(layers)


def test_reads_names_that_trtexec_did_not_escape(explain):
    entry = '{ "name" : "say "hi" \\ there", "timeMs" : 4, "averageMs" : 2, "percentage" : 100 }'
    steps = explain(f'[\n  {{ "count" : 2 }}\n, {entry}\n]\n')["steps"]
    assert steps == [{"name": 'say "hi" \\ there', "ms": 2}]


# Version, weights, activations, TensorRT's own count in MiB, and median GPU time.
LOGS = {
    "trt10.16-h100-build": ("10.16.1", 13100672, 125440, 12, 0.0361328),
    "trt10.16-h100-load-verbose": ("10.16.1", 6 * MIB, 2007040, 8, 0.0388184),
    "trt10.3-orin-build-resnet18-fp16": ("10.3.0", 23375312, 2410496, 24, 0.87793),
    "trt10.3-orin-load-resnet18-fp16": ("10.3.0", 22 * MIB, 2410496, 24, 0.87793),
    "trt8.0-gtx1070-build-verbose": ("8.0.3", None, 2810368, None, ...),
    "trt8.0-nano-build-deeplab-fp16": ("8.0.1", None, None, None, 92.4438),
    "trt8.2-nano-load": ("8.2.1", 121 * MIB, 334 * MIB, 455, 2033.62),
    "trt8.4-gtx1070-build-fp32-verbose": ("8.4.1", 12 * MIB, 2409472, 14, ...),
    "trt8.4-gtx1070-load-verbose": ("8.4.1", 12 * MIB, 2409472, 14, 0.15564),
    "trt8.6-rtx3090-build-verbose": ("8.6.0", 6 * MIB, 1004032, 6, None),
}


@pytest.mark.parametrize("name", LOGS)
def test_real_logs(tare, shared, name):
    version, weights, activations, held, median = LOGS[name]
    path = shared / "data/trtexec-logs" / f"{name}.log"
    (run,) = tare.json("explain", path)["runs"]
    assert (run["version"], run["status"], run["weights"]) == (version, "passed", weights)
    # Version 10 prints MiB to six digits.
    assert run["activations"] == (activations and pytest.approx(activations, rel=1e-5))
    assert run["held"] == (held and held * MIB)
    assert median is ... or run["median_ms"] == median
    layers = re.findall(r"^Layer\(\w+\): (.*), Tactic", path.read_text(), re.MULTILINE)
    assert [step["name"] for step in run["steps"]] == layers
    assert all(step["precision"] for step in run["steps"])


def test_libraries_on_a_jetson(tare, shared):
    path = shared / "data/trtexec-logs/trt8.2-nano-load.log"
    libraries = tare.json("explain", path)["runs"][0]["libraries"]
    assert [(x["name"], x["host"] // MIB, x["device"] // MIB) for x in libraries] == [
        ("CUDA", 229, 0),
        ("cuBLAS/cuBLASLt", 158, 163),
        ("cuDNN", 241, 239),
    ]
    assert "Do not add them" in tare("explain", path).stdout


def test_seven_runs_in_one_file(tare, shared):
    path = shared / "data/trtexec-logs/trt7-jetson-build-resnet50-int8.log"
    text, runs = path.read_text(), tare.json("explain", path)["runs"]
    assert len(runs) == 7
    assert [run["throughput"] for run in runs] == [
        float(x) for x in re.findall(r"throughput: (\S+)", text)
    ]
    assert [run["median_ms"] for run in runs] == [
        float(x) for x in re.findall(r"GPU Compute\n(?:.*\n){3}.*median: (\S+)", text)
    ]
    assert "Memory is not in this log" in tare("explain", path).stdout


def test_a_cut_log_gives_what_it_has_and_no_half_number(explain, shared):
    text = (shared / "data/trtexec-logs/trt10.3-orin-build-resnet18-fp16.log").read_text()
    (run,) = explain(text[: text.index("23375312") + 4])["runs"]
    assert (run["activations"], run["weights"], run["status"]) == (2410496, None, None)


@pytest.mark.parametrize("name", ["nano", "orin-nano-trtexec", "tx2", "xavier-nx"])
def test_real_tegrastats(tare, shared, name):
    path = shared / "data/tegrastats" / f"{name}.log"
    used = [int(x) * MIB for x in re.findall(r"\bRAM (\d+)/\d+MB", path.read_text())]
    report = tare.json("explain", path)
    assert report["samples"] == used
    assert (report["peak"], report["rise"]) == (max(used), max(used) - used[0])
    tare("explain", path, "--max", f"{max(used) - 1}B", status=3)


def weight_bytes(layer):
    sizes = {"Float": 4, "Half": 2, "Int8": 1}
    parts = [layer[key] for key in ("Weights", "Bias", "weights") if key in layer]
    return sum(sizes[part["Type"]] * part["Count"] for part in parts)


@pytest.mark.parametrize(
    "name", ["mobilenet-qat", "resnet-a100-fp16", "resnet-a100-fp32", "trt10-cookbook"]
)
def test_real_layer_files(tare, shared, name):
    path = shared / "data/trt-json" / f"{name}.layers.json"
    layers = json.loads(path.read_text())["Layers"]
    steps = tare.json("explain", path)["steps"]
    assert [(step["name"], step["weights"]) for step in steps] == [
        (layer["Name"], weight_bytes(layer)) for layer in layers
    ]
    for step, layer in zip(steps, layers, strict=True):
        assert step["tactic"].endswith(layer.get("TacticName") or layer.get("TacticValue", ""))


def test_a_layer_file_of_names_says_how_to_get_more(tare, shared):
    path = shared / "data/trt-json/names-only.layers.json"
    report = tare.json("explain", path)
    assert [step["name"] for step in report["steps"]] == json.loads(path.read_text())["Layers"]
    assert report["weights"] is None
    assert "--profilingVerbosity=detailed" in tare("explain", path).stdout


@pytest.mark.parametrize("kind, cause", [("layers", "at line"), ("profile", "cut short")])
def test_a_cut_json_file_is_refused(tare, shared, tmp_path, kind, cause):
    text = (shared / f"data/trt-json/resnet-a100-fp32.{kind}.json").read_text()
    (tmp_path / "cut.json").write_text(text[: text.index("MaxPool_2") + 40])
    assert cause in tare("explain", tmp_path / "cut.json", status=1).stderr


@pytest.mark.parametrize("name", ["mobilenet-qat", "resnet-a100-fp16", "resnet-a100-fp32"])
def test_real_profiles_alone_and_with_their_layers(tare, shared, name):
    profile = shared / "data/trt-json" / f"{name}.profile.json"
    layers = profile.with_name(f"{name}.layers.json")
    times = {row["name"]: row["averageMs"] for row in json.loads(profile.read_text())[1:]}
    for arguments in ([profile], [layers, "--profile", profile]):
        steps = tare.json("explain", *arguments)["steps"]
        assert {step["name"]: step["ms"] for step in steps} == pytest.approx(times)


def test_diff_of_layer_files_lists_changed_tactics_and_precision(tare, shared):
    paths = [shared / "data/trt-json" / f"resnet-a100-{x}.layers.json" for x in ("fp32", "fp16")]
    a, b = ({x["Name"]: x for x in json.loads(path.read_text())["Layers"]} for path in paths)
    diff = tare.json("diff", *paths)

    def listed(aspect):
        return {row["name"] for row in diff["changes"] if aspect in row}

    def differing(describe):
        return {name for name in a.keys() & b.keys() if describe(a[name]) != describe(b[name])}

    assert listed("tactic") == differing(lambda x: (x["LayerType"], x["TacticValue"]))
    assert listed("precision") == differing(lambda x: "FP16" in x["Outputs"][0]["Format/Datatype"])
    assert listed("only_in") == a.keys() ^ b.keys()
    growth = sum(map(weight_bytes, b.values())) - sum(map(weight_bytes, a.values()))
    assert sum(row["weights"] for row in diff["changes"]) == diff["weights"]["change"] == growth


def test_diff_of_logs(tare, shared):
    logs = shared / "data/trtexec-logs"
    a, b = logs / "trt8.4-gtx1070-build-fp32-verbose.log", logs / "trt8.6-rtx3090-build-verbose.log"
    diff = tare.json("diff", a, b)
    assert diff["held"]["change"] == (6 * MIB + 1004032) - (12 * MIB + 2409472 + 6656)
    row = next(row for row in diff["changes"] if row["name"] == "Conv-1 + ReLU-2")
    assert row["precision"] == {"a": "float32", "b": "float16"}
    refused = tare("diff", a, shared / "data/tegrastats/nano.log", status=1)
    assert "no figure and no list of layers in common" in refused.stderr
