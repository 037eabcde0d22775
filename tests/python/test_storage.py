"""Executables as files, the disk cache, JAX's persistent cache, and what a compilation reports."""

import contextlib
import os
import pty
import re
import select
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
from numpy.testing import assert_array_equal

HEADER_BYTES = 16


def scaling(factor, shape="2"):
    """Has the same length for every factor of one digit."""
    return f"""func.func @main(%x: tensor<{shape}xf32>) -> tensor<{shape}xf32> {{
      %factor = stablehlo.constant dense<{factor}.0> : tensor<{shape}xf32>
      %y = stablehlo.multiply %x, %factor : tensor<{shape}xf32>
      return %y : tensor<{shape}xf32>
    }}"""


def compiled(cli, program, *flags):
    cli("compile", cli.save("p.mlir", program), *flags, "-o", "p.treadle")
    return (cli.folder / "p.treadle").read_bytes()


def edited(executable, old, new):
    """With a checksum to match."""
    assert old in executable
    body = executable[HEADER_BYTES:].replace(old, new)
    return executable[: HEADER_BYTES - 4] + zlib.crc32(body).to_bytes(4, "little") + body


def run_on_ones(cli, content, *flags, status=0):
    return cli("run", cli.save("file", content), "--input", "2xf32=1,1", *flags, status=status)


def test_an_executable_keeps_constants_contractions_and_calls(cli):
    table = np.random.default_rng(0).standard_normal((70, 70))

    def function(x):
        return jnp.sort(jnp.fft.rfft(x @ table).real), jnp.linalg.cholesky(x @ x.T)

    x = table[::-1].copy()
    # Unlike lowering, exporting keeps the table a constant in every release of JAX.
    program = jax.export.export(jax.jit(function, donate_argnums=0))(x).mlir_module()
    expected = cli.evaluate(program, x, results=2, flags=())
    for got, want in zip(cli.evaluate(compiled(cli, program), x, results=2, flags=["--compare"]), expected):
        assert_array_equal(got, want)


def test_stored_code_is_used_only_where_it_suits(cli):
    # The source now says 3 and the code 2, so the result tells which of them ran.
    executable = edited(compiled(cli, scaling(2)), b"dense<2.0>", b"dense<3.0>")
    producer = re.search(rb"treadle [\d.]+ [0-9a-f]{16,}", executable)[0]
    assert "[2, 2]" in run_on_ones(cli, executable)
    assert "[3, 3]" in run_on_ones(cli, edited(executable, producer, producer[:-1] + b"z"))
    assert "[3, 3]" in run_on_ones(cli, executable, "--strict")
    assert "[3, 3]" in run_on_ones(cli, executable, "--target", "interpreter")


def test_an_executable_keeps_its_settings(cli):
    cli.save("strict", compiled(cli, scaling(2), "--strict"))
    assert "[0, 0]" not in cli("run", "strict", "--input", "2xf32=1e-40,1e-40")
    assert "[0, 0]" in cli("run", "strict", "--input", "2xf32=1e-40,1e-40", "--no-strict")


def test_an_executable_keeps_its_dynamic_sizes(cli):
    program = """func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
      %y = stablehlo.negate %x : tensor<?xf32>
      return %y : tensor<?xf32>
    }"""
    executable = compiled(cli, program, "--input", "2xf32")
    assert "[-1, -1]" in run_on_ones(cli, executable)
    assert "f32[2]" in cli("run", "file", "--input", "3xf32=1,2,3", status=2)


def test_damage_is_named(cli):
    executable = compiled(cli, scaling(2))
    flipped = executable[:-9] + bytes([executable[-9] ^ 1]) + executable[-8:]
    for content in executable[:10], executable[:-1], flipped:
        assert "damaged" in run_on_ones(cli, content, status=2)
    assert "format 9" in run_on_ones(cli, executable[:8] + b"\x09" + executable[9:], status=2)


def test_cache_hits_and_survives_damage(cli):
    assert "[2, 2]" in run_on_ones(cli, scaling(2), "--cache", "cache")
    (entry,) = (cli.folder / "cache").iterdir()
    whole, inode = entry.read_bytes(), entry.stat().st_ino
    os.utime(entry, (0, 0))
    assert "[2, 2]" in run_on_ones(cli, scaling(2), "--cache", "cache")
    assert entry.stat().st_ino == inode and entry.stat().st_mtime > 0

    for content in b"", whole[:-1], compiled(cli, scaling(3)):
        entry.write_bytes(content)
        assert "[2, 2]" in run_on_ones(cli, scaling(2), "--cache", "cache")
        assert entry.read_bytes() == whole

    run_on_ones(cli, scaling(2), "--cache", "cache", "--strict")
    assert len(list(entry.parent.iterdir())) == 2


def test_cache_is_bounded_and_shared_between_processes(cli, monkeypatch):
    monkeypatch.setenv("TREADLE_CACHE_MEGABYTES", "1")
    cache = cli.folder / "cache"
    cache.mkdir()
    (cache / "not ours").write_bytes(bytes(2 << 20))
    files = [cli.save(f"{factor}.mlir", scaling(factor) + " " * 300_000) for factor in range(2, 9)]
    run = lambda file: cli("run", file, "--input", "2xf32=1,1", "--cache", "cache")
    with ThreadPoolExecutor(4) as pool:
        for file, output in zip(sorted(2 * files), pool.map(run, sorted(2 * files))):
            assert f"[{file[0]}, {file[0]}]" in output
    run(cli.save("last.mlir", scaling(9)))
    assert 0 < sum(entry.stat().st_size for entry in cache.glob("treadle-cache-*")) <= 1 << 20
    assert (cache / "not ours").exists()


def test_an_unusable_cache_is_no_error(cli):
    assert "[2, 2]" in run_on_ones(cli, scaling(2), "--cache", cli.save("not a folder", ""))
    run_on_ones(cli, scaling(2), "--cache", "0")
    assert not (cli.folder / "0").exists()


HALVE_A_SUBNORMAL = """
import jax, numpy as np
hits = []
jax.monitoring.register_event_listener(lambda event, **_: hits.append(event.endswith("/cache_hits")))
print(float(jax.jit(lambda x: x / 2)(np.float32(2e-38))) > 0, sum(hits))
"""


def test_the_persistent_cache_of_jax_is_keyed_on_settings(python, tmp_path):
    cache = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    outputs = [python(HALVE_A_SUBNORMAL, TREADLE_STRICT=strict, **cache) for strict in "010"]
    assert outputs == ["False 0", "True 0", "False 1"]


def test_our_cache_serves_jax(tmp_path):
    def compile_afresh():
        jax.clear_caches()
        assert jax.jit(jnp.negative, compiler_options={"treadle_cache": str(tmp_path)})(3) == -3
        return [entry.stat().st_ino for entry in tmp_path.iterdir()]

    first, second = [compile_afresh() for _ in range(2)]
    assert len(first) == 1 and first == second


def test_the_dump_gives_time_and_memory_per_stage(cli):
    run_on_ones(cli, scaling(2), "--dump", "dump")
    (times,) = (cli.folder / "dump").glob("*/times.txt")
    stages = re.findall(r"(\w+) +[\d.]+ ms +([\d.]+) MB resident +[\d.]+ MB peak", times.read_text())
    assert {"import", "codegen"} <= {name for name, resident in stages if float(resident) > 1}


COMPILE_UNTIL_TOLD = """
import ctypes, sys, jax
from treadle._library import library
wait = ctypes.CFUNCTYPE(ctypes.c_bool)(lambda: sys.stdin.read() == "")
library.treadle_register_ffi_handler(b"slow_to_bind", (ctypes.c_void_p * 4)(), wait)
jax.jit(lambda x: jax.ffi.ffi_call("slow_to_bind", x)(x)).lower(1.0).compile()
"""


def test_a_long_compilation_shows_progress_on_a_terminal():
    ours, theirs = pty.openpty()
    with subprocess.Popen([sys.executable, "-c", COMPILE_UNTIL_TOLD], stdin=subprocess.PIPE, stderr=theirs) as process:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # Reading fails once the other end has closed.
            while select.select([ours], [], [], 120)[0]:
                shown += os.read(ours, 1000)
                if b"compiling for" in shown:
                    process.stdin.close()
    os.close(ours)
    assert process.returncode == 0
    assert re.search(rb"compiling for 2 s; done: import", shown) and shown.endswith(b"\r\x1b[K")
