"""`cmake --install`, and a user's programs against what it installs, after that has been moved."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
EXAMPLES = HERE.parent.parent / "examples"


def sh(*command, status=0, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def install(build, prefix, *components):
    first = prefix.with_name("first")
    for flags in [["--component", name] for name in components] or [[]]:
        sh("cmake", "--install", build, "--prefix", first, "--strip", *flags)
    return first.rename(prefix)


def find(prefix, pattern):
    (path,) = prefix.rglob(pattern)
    return path


@pytest.fixture(scope="module")
def build(tare_binary):
    folder = tare_binary.parent.parent
    if not (folder / "cmake_install.cmake").exists():
        pytest.skip(f"{tare_binary} is not in a build tree")
    return folder


@pytest.fixture(scope="module")
def prefix(build, tmp_path_factory):
    return install(build, tmp_path_factory.mktemp("all") / "prefix")


@pytest.fixture(scope="module")
def runtime_prefix(build, tmp_path_factory):
    return install(build, tmp_path_factory.mktemp("runtime") / "prefix", "runtime", "runtime-dev")


@pytest.fixture
def project(tmp_path):
    shutil.copytree(HERE / "project", tmp_path, dirs_exist_ok=True)
    for name in ("load_and_run.c", "load_and_run.cpp"):
        shutil.copy(EXAMPLES / name, tmp_path)
    return tmp_path


def test_a_cmake_project_builds_and_runs_a_model(prefix, project, case):
    out, engine = project / "out", project / "model.tare"
    flags = ["-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
    sh("cmake", "-S", project, "-B", out, *flags)
    sh("cmake", "--build", out)
    assert "Peak" in sh(out / "build_engine", case.model, engine)
    assert "starts with" in sh(out / "from_cxx", engine)
    case.check_program(out / "from_old_cxx", engine)
    assert "libtare.so" not in sh("ldd", out / "from_cxx")
    assert "-std=gnu++11" in (out / "compile_commands.json").read_text()


def test_a_missing_component_is_named(runtime_prefix, project):
    flag = f"-DCMAKE_PREFIX_PATH={runtime_prefix}"
    said = sh("cmake", "-GNinja", "-S", project, "-B", project / "out", flag, status=1)
    assert "component 'builder' is not installed" in said


def test_a_c_program_needs_only_the_runtime(prefix, runtime_prefix, project, case):
    pc = find(runtime_prefix, "tare-runtime.pc").parent
    env = {**os.environ, "PKG_CONFIG_PATH": str(pc), "LD_LIBRARY_PATH": str(pc.parent)}
    flags = sh("pkg-config", "--cflags", "--libs", "tare-runtime", env=env).split()
    sh("cc", "-std=c99", "-pedantic", "-Wall", "-Werror", "load_and_run.c", *flags, cwd=project)
    sh(prefix / "bin/tare", "build", case.model, "-o", "m.tare", "--target=cpu", cwd=project)
    case.check_program("./a.out", "m.tare", cwd=project, env=env)


def test_nothing_installed_refers_to_the_checkout(prefix):
    checkout = str(HERE.parent.parent)
    for path in prefix.rglob("*"):
        assert path.exists(), f"{path} is a broken link"
        assert path.resolve().is_relative_to(prefix)
        if path.suffix in (".cmake", ".pc"):
            assert checkout not in path.read_text()
        elif path.is_file() and path.read_bytes().startswith(b"\x7fELF"):
            libraries = sh("ldd", path)
            assert checkout not in libraries and "not found" not in libraries


def test_every_public_header_is_installed(prefix):
    names = {path.name for path in (HERE.parent.parent / "include/tare").iterdir()}
    assert {path.name for path in (prefix / "include/tare").iterdir()} == names


@pytest.mark.parametrize("library", ["libtare_runtime", "libtare", "libtare_vision"])
def test_libraries_are_versioned_and_export_only_the_api(prefix, library):
    path = find(prefix, f"{library}.so")
    assert f"soname: [{library}.so.0]" in sh("readelf", "--dynamic", path)
    headers = "".join(header.read_text() for header in (prefix / "include/tare").rglob("*.h"))
    public = set(re.findall(r"\w+", headers)) - {"Impl"}
    symbols = sh("nm", "--dynamic", "--defined-only", "--demangle", "--just-symbols", path)
    for symbol in set(symbols.splitlines()) - {"TARE_0"}:
        assert symbol.startswith("tare") and symbol.endswith("@@TARE_0")
        assert set(re.findall(r"\w+", re.split(r"[(\[@]", symbol)[0])) <= public, symbol
    assert set(re.findall(r"\b(tare_\w+)\(", (prefix / "include/tare/c_api.h").read_text())) <= set(
        re.findall(r"\w+", symbols)
    )


def test_the_runtime_is_under_3_mb(prefix, build):
    if build.name != "release":
        pytest.skip("only an optimised build is this small")
    assert find(prefix, "libtare_runtime.so").stat().st_size < 3_000_000
