"""tare watch on real programs."""

import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import termios

import pytest

MIB = 1 << 20


def python(script):
    prelude = "import mmap, os, signal, sys, time\ndef hold(mib): return b'x' * (mib << 20)\n"
    return [sys.executable, "-S", "-c", prelude + script]


def watch(tare, command, *options, status=0):
    result = tare("watch", "--json", *options, "--", *command, status=status)
    return json.loads(result.stdout), result.stderr


def test_the_peak_is_the_kernel_s_even_between_samples(tare):
    script = "hold(96); print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    report, printed = watch(tare, python(script))
    assert report["host"]["peak"] == pytest.approx(int(printed) * 1024, abs=2 * MIB)
    assert report["host"]["peak"] > 96 * MIB


def test_names_who_holds_memory_and_what_was_loaded_at_a_jump(tare, tmp_path):
    library = tmp_path / "libcudnn_ops.so.9"
    library.write_bytes(b"x" * (24 * MIB))
    script = f"""
time.sleep(0.2); heap = hold(64); time.sleep(0.4)
pages = mmap.mmap(os.open({str(library)!r}, os.O_RDONLY), 0, prot=mmap.PROT_READ)
pages.find(b'y'); time.sleep(0.4)"""
    report, _ = watch(tare, python(script))
    heap, mapped = report["host"]["holders"][:2]
    assert heap["kind"] == "heap"
    assert 64 * MIB <= heap["resident"] <= 80 * MIB
    assert (mapped["name"], mapped["product"], mapped["resident"]) == (
        library.name,
        "cuDNN",
        24 * MIB,
    )
    (jump,) = [jump for jump in report["jumps"] if library.name in jump["loaded"]]
    assert jump["changes"][0]["name"] == library.name
    assert jump["to_ms"] > 600


def test_pages_that_workers_share_count_once(tare):
    script = """
common = hold(64)
for _ in range(3):
    if os.fork() == 0:
        own = hold(16); time.sleep(0.8); os._exit(0)
for _ in range(3): os.wait()"""
    host = watch(tare, python(script))[0]["host"]
    assert len(host["processes"]) == 4
    assert sum(process["resident"] for process in host["processes"]) > 4 * 64 * MIB
    for peak in (host["peak"], host["proportional_peak"]):
        assert (64 + 3 * 16) * MIB <= peak <= (64 + 3 * 16 + 32) * MIB


def test_counts_a_child_whose_parent_has_gone(tare):
    script = """
if os.fork() == 0:
    if os.fork() == 0:
        own = hold(48); time.sleep(0.4)
    os._exit(0)
time.sleep(0.7)"""
    assert watch(tare, python(script))[0]["host"]["proportional_peak"] > 48 * MIB


def test_leaves_arguments_input_output_and_status_alone(tare):
    words = ["[a, b]", "--json", "--", "", "{}"]
    script = "print(sys.argv[1:], input()); sys.exit(7)"
    result = tare("watch", "--", *python(script), *words, input="typed\n", status=7)
    assert result.stdout == f"{words} typed\n"
    assert "status 7" in " ".join(result.stderr.split())


def test_a_signal_or_a_missing_program_gives_a_shell_s_status(tare):
    watch(tare, python("os.kill(os.getpid(), signal.SIGKILL)"), status=128 + signal.SIGKILL)
    assert "cannot run no-such-program" in watch(tare, ["no-such-program"], status=127)[1]


def test_passes_on_signals(tare_binary):
    script = (
        "signal.signal(signal.SIGTERM, lambda *_: sys.exit(42)); print(flush=True); time.sleep(60)"
    )
    command = [tare_binary, "watch", "--", *python(script)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(30) == 42


def test_max_fails_a_run_that_went_above_it(tare):
    watch(tare, python("hold(64)"), "--max", "128M")
    assert "over --max 48.0 MiB" in watch(tare, python("hold(64)"), "--max", "48M", status=3)[1]
    watch(tare, python("hold(64); sys.exit(5)"), "--max", "48M", status=5)


def test_follows_a_running_process_until_it_ends(tare):
    script = "own = hold(48); print(flush=True); time.sleep(0.8)"
    with subprocess.Popen(python(script), stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        report = tare.json("watch", "--pid", process.pid)
    assert report["host"]["peak"] > 48 * MIB
    assert report["status"] is None
    assert "no running process" in tare("watch", "--pid", process.pid, status=1).stderr


def test_refuses_bad_usage_before_running_anything(tare, tmp_path):
    tare("watch", status=2)
    tare("watch", "--html", tmp_path / "no/page.html", "--", "touch", tmp_path / "ran", status=1)
    assert not (tmp_path / "ran").exists()


def test_a_terminal_gets_a_live_line_and_is_put_back(tare_binary):
    pid, terminal = pty.fork()
    if pid == 0:
        termios.tcsetwinsize(1, (24, 80))
        command = [str(tare_binary), "watch", "--", "sleep", "0.6"]
        os.execve(command[0], command, {**os.environ, "TERM": "xterm"})
    shown = b""
    while b"How it was measured" not in shown:
        shown += os.read(terminal, 4096)
    assert os.waitpid(pid, 0)[1] == 0
    os.close(terminal)
    assert shown.index(b"\x1b[1;23r") < shown.index(b" peak ") < shown.index(b"\x1b[r")


# Lists a stranger, and the process whose number is in the file $ON_GPU.
STAND_IN_NVML = r"""
#include <stdio.h>
#include <stdlib.h>
struct process { unsigned pid; unsigned long long bytes; unsigned instances[2]; };
int nvmlInit_v2(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned* count) { *count = 1; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void** device) { return 0; }
int nvmlDeviceGetComputeRunningProcesses_v2(void* device, unsigned* count, struct process* list) {
  list[0] = (struct process){1, 900 << 20};
  list[1] = (struct process){0, 300 << 20};
  FILE* file = fopen(getenv("ON_GPU"), "r");
  *count = 1 + (file && fscanf(file, "%u", &list[1].pid) == 1);
  if (file) fclose(file);
  return 0;
}
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_counts_only_its_own_processes_on_a_stand_in_gpu(tare, tmp_path):
    command = ["cc", "-shared", "-fPIC", "-o", tmp_path / "libnvidia-ml.so.1", "-x", "c", "-"]
    subprocess.run(command, input=STAND_IN_NVML, text=True, check=True)
    env = {"LD_LIBRARY_PATH": str(tmp_path), "ON_GPU": str(tmp_path / "pid")}
    script = 'sleep 0.2; echo $$ > "$ON_GPU"; exec sleep 1'
    result = tare("watch", "--json", "--max", 256, "--", "sh", "-c", script, env=env, status=3)
    report = json.loads(result.stdout)
    assert report["device"] == {"peak": 300 * MIB, "method": "nvml"}
    assert [jump["device"] for jump in report["jumps"] if jump["device"]] == [300 * MIB]
