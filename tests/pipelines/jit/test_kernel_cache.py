"""The cache of compiled kernels, as processes of their own meet it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import skewless
from skewless.pipelines.jit import kernel_cache

pytestmark = pytest.mark.slow

SCRIPT = """
import logging, sys
import numpy as np
from skewless.pipelines.columns import column
from skewless.pipelines.jit import compiler

logging.basicConfig(level=logging.INFO, format="%(message)s")
compile_now = compiler._compile
compiler._compile = lambda *args: print("compiled") or compile_now(*args)
print(column.Column.ints(np.arange(5)).take(np.array([4, 2])).values.tolist())
"""
COMPILED, LOADED = "compiled\n[4, 2]\n", "[4, 2]\n"
CHOOSERS = ("SKEWLESS_CACHE_DIR", "NUMBA_CACHE_DIR", "XDG_CACHE_HOME")


def start(folder, **variables):
    environment = {name: value for name, value in os.environ.items() if name not in CHOOSERS}
    environment |= {name: str(value) for name, value in variables.items()}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-c", SCRIPT], cwd=folder, env=environment, text=True, **pipes)


def run(folder, **variables):
    return start(folder, **variables).communicate()


@pytest.fixture
def choose(monkeypatch, tmp_path):
    """Points this process at a cache folder, with `tmp_path` for temporary files."""
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(kernel_cache, "_folders", kernel_cache._folders.__wrapped__)
    return lambda folder: monkeypatch.setenv("SKEWLESS_CACHE_DIR", str(folder))


def test_processes_that_start_at_once_compile_a_kernel_once(tmp_path):
    processes = [start(tmp_path, SKEWLESS_CACHE_DIR=tmp_path) for _ in range(3)]

    assert sorted(process.communicate()[0] for process in processes) == [LOADED, LOADED, COMPILED]


def test_a_read_only_install_with_no_home_keeps_its_kernels_among_temporary_files(tmp_path):
    install, home = tmp_path / "install", tmp_path / "nobody"
    shutil.copytree(Path(skewless.__file__).parent, install / "skewless")
    files = set(install.rglob("*"))
    for path in (install, *files):
        path.chmod(0o555)
    variables = {"HOME": home, "TMPDIR": tmp_path, "PYTHONPATH": install, "PYTHONDONTWRITEBYTECODE": 1}

    assert run(install, **variables) == (COMPILED, "compiling the kernel take_words\n")
    assert run(install, **variables) == (LOADED, "")
    assert set(install.rglob("*")) == files  # Root could have written there.
    assert not home.exists()


def test_a_damaged_kernel_is_compiled_again_and_replaced(tmp_path):
    run(tmp_path, HOME=tmp_path)
    (entry,) = (tmp_path / ".cache" / "skewless").glob("_take_words-*")
    content = entry.read_bytes()
    at = content.index(b"ELF" if sys.platform == "linux" else b"__TEXT") + 200
    entry.write_bytes(content[:at] + bytes(64 * [0xFF]) + content[at + 64 :])

    assert [run(tmp_path, HOME=tmp_path)[0] for _ in range(2)] == [COMPILED, LOADED]


def test_a_process_that_outlives_an_upgrade_leaves_no_old_code_for_the_new_version(tmp_path):
    header = "from skewless.pipelines.jit.decorators import kernel\n@kernel\ndef version() -> int: return "
    (tmp_path / "kernels.py").write_text(header + "1")
    (tmp_path / "upgrade").write_text(header + "2")
    script = "import kernels, shutil; shutil.copy('upgrade', 'kernels.py'); print(kernels.version())"
    command, environment = [sys.executable, "-Bc", script], os.environ | {"SKEWLESS_CACHE_DIR": str(tmp_path)}

    versions = [int(subprocess.check_output(command, cwd=tmp_path, env=environment)) for _ in range(2)]

    assert versions == [1, 2]


def test_no_part_of_an_entry_is_loaded(tmp_path, choose):
    choose(tmp_path)
    kernel_cache.save("entry", b"code")
    content = (tmp_path / "entry").read_bytes()

    assert kernel_cache.load("entry") == b"code"
    for size in range(len(content)):
        (tmp_path / "entry").write_bytes(content[:size])
        assert kernel_cache.load("entry") is None


def test_a_read_only_cache_is_read_and_new_entries_go_elsewhere(tmp_path, choose, monkeypatch):
    choose(tmp_path / "baked")
    kernel_cache.save("old", b"1")
    monkeypatch.setattr(os, "access", lambda *_: False)  # No mode keeps root out.

    kernel_cache.save("new", b"2")

    assert (kernel_cache.load("old"), kernel_cache.load("new")) == (b"1", b"2")
    assert os.listdir(tmp_path / "baked") == ["old"]


def test_a_temporary_folder_that_others_can_write_to_is_not_used(tmp_path, choose, caplog):
    shared = tmp_path / f"skewless-kernels-{os.getuid()}"
    choose(shared)
    kernel_cache.save("entry", b"code")
    shared.chmod(0o777)
    choose(Path(os.devnull, "cache"))

    with kernel_cache.compile_lock("other"):
        kernel_cache.save("other", b"code")

    assert (kernel_cache.load("entry"), kernel_cache.load("other")) == (None, None)
    assert "set SKEWLESS_CACHE_DIR" in caplog.text


def test_a_process_that_stalls_while_compiling_holds_nobody_up_for_ever(tmp_path, choose, monkeypatch):
    choose(tmp_path)
    monkeypatch.setattr(kernel_cache, "_LONGEST_WAIT_S", 0.1)
    script = f"import {kernel_cache.__name__} as cache\nwith cache.compile_lock('entry'): input('held\\n')"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], text=True, **pipes) as other:
        assert other.stdout.readline() == "held\n"
        with kernel_cache.compile_lock("entry"):
            assert other.poll() is None
        other.communicate("\n")
