"""Exported libraries, and the C API through an installed copy."""

import ctypes
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.testing import assert_allclose, assert_array_equal
from test_storage import scaling

import treadle

EXAMPLE = Path(__file__).parents[2] / "examples/embedding"
STRICT_C = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]


def shell(*command, **environment):
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def addresses(arrays):
    return (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))


def call(path, arguments, like):
    results = [np.empty_like(array) for array in like]
    assert ctypes.CDLL(path).f_call(addresses(arguments), addresses(results)) == 0
    return results


def test_a_c_program_needs_only_the_library_and_the_system(cli):
    folder = cli.folder
    cli("compile", EXAMPLE / "layer.mlir", "--emit=library", "--cpu=x86-64", "-o", "liblayer.so")
    shell("cc", *STRICT_C, EXAMPLE / "exported.c", f"-I{folder}", f"-L{folder}", "-llayer", "-o", folder / "main")
    assert shell("env", "-i", f"LD_LIBRARY_PATH={folder}", folder / "main") == "321 0\n"

    needed = re.findall(r"NEEDED.*\[([\w+]+)", shell("readelf", "--dynamic", folder / "liblayer.so"))
    assert set(needed) <= {"libstdc++", "libgcc_s", "libm", "libc", "ld"}
    assert shell("nm", "-Dj", "--defined-only", folder / "liblayer.so").split() == ["layer_call", "layer_error"]


def test_an_exported_function_has_the_runtimes_routines_and_serves_threads(tmp_path):
    table = np.random.default_rng(0).standard_normal((90, 90))

    def function(tree, unused, steps):
        x = jax.lax.fori_loop(0, steps, lambda _, x: jnp.tanh(x @ table), tree["x"])
        return jnp.sort(x), jnp.fft.rfft(x), jnp.linalg.cholesky(x @ x.T + tree["shift"] * jnp.eye(90))

    arguments = {"x": table / 9, "shift": np.array(1.0)}, np.ones(2, jnp.bfloat16), np.array(2, np.int32)
    treadle.export(function, *arguments, path=tmp_path / "libf.so")
    header = (tmp_path / "f.h").read_text()
    assert "const uint16_t* argument2, const int32_t* argument3, double* result0" in header
    assert "F_RESULT1_LENGTH 8280 /* c128[90,46] */" in header

    expected = jax.jit(function)(*arguments)
    with ThreadPoolExecutor(4) as pool:
        for results in pool.map(lambda _: call(tmp_path / "libf.so", jax.tree.leaves(arguments), expected), range(8)):
            for got, want in zip(results, expected):
                assert_allclose(got, want, atol=1e-9)

    library = ctypes.CDLL(tmp_path / "libf.so")
    library.f_error.restype = ctypes.c_char_p
    assert library.f_call(None, None) == 1 and b"argument 0, of type f64[], is null" in library.f_error()


@pytest.mark.parametrize("kind", ["donated", "sharded", "simulated"])
def test_a_library_leaves_its_arguments_alone(cli, kind):
    x = np.arange(16.0)
    halves = NamedSharding(Mesh(jax.devices()[:2], "i"), PartitionSpec("i"))
    options = {"in_shardings": halves} if kind == "sharded" else {}
    program = jax.export.export(jax.jit(lambda x: jnp.roll(x, 1) + 1, donate_argnums=0, **options))(x).mlir_module()
    target = "sim-sm_90" if kind == "simulated" else "cpu"
    cli("compile", cli.save("p.mlir", program), "--emit=library", "--target", target, "-o", "f.so")
    assert_array_equal(call(cli.folder / "f.so", [x], [x])[0], np.roll(np.arange(16), 1) + 1)
    assert_array_equal(x, np.arange(16))


def test_what_cannot_be_exported_is_named_and_leaves_no_file(cli):
    export = lambda *flags: cli("compile", "p.mlir", "--emit=library", *flags, status=2)
    cli.save("p.mlir", scaling(2))
    assert "libmodel.so" in export() and "libmodel.so" in export("-o", "3d.so")
    assert "interpreter" in export("-o", "f.so", "--target=interpreter")
    cli.save("p.mlir", "func.func @main(%x: tensor<f32>) { check.expect_eq %x, %x : tensor<f32>\n return }")
    assert "check.expect_eq" in export("-o", "f.so")
    with pytest.raises(RuntimeError, match="unknown CPU 'z80'"):
        treadle.export(jnp.sin, 1.0, path=cli.folder / "f.so", cpu="z80")
    assert [path.name for path in cli.folder.iterdir()] == ["p.mlir"]


def test_the_examples_build_against_an_installed_copy(build_folder, tmp_path):
    shell("cmake", "--install", build_folder, "--prefix", tmp_path / "elsewhere")
    prefix = (tmp_path / "elsewhere").rename(tmp_path / "prefix")
    layer, stored = EXAMPLE / "layer.mlir", tmp_path / "layer.treadle"

    shell("cmake", "-G", "Ninja", "-S", EXAMPLE, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    shell("cmake", "--build", tmp_path / "build")
    assert shell(tmp_path / "build/from_cpp", layer, stored) == "321 0\n"
    assert shell(tmp_path / "build/from_c", stored) == "321 0\n"

    flags = shell("pkg-config", "--cflags", "--libs", "treadle", PKG_CONFIG_PATH=str(prefix / "lib/pkgconfig"))
    shell("cc", *STRICT_C, EXAMPLE / "from_c.c", *flags.split(), "-o", tmp_path / "from_c")
    assert shell(tmp_path / "from_c", layer, LD_LIBRARY_PATH=str(prefix / "lib")) == "321 0\n"

    shell(prefix / "bin/treadle", "compile", layer, "--emit=library", "-o", tmp_path / "liblayer.so")
    shell(prefix / "bin/treadle-run", stored, "--input=2x3xf32=1", "--input=3xf32=2", "--expect=2xf32=6")


class Array(ctypes.Structure):
    _fields_ = ("data", ctypes.c_void_p), ("bytes", ctypes.c_size_t)


def test_the_c_api_takes_options_and_names_mistakes():
    api = ctypes.CDLL(treadle.plugin_path())
    api.treadle_error.restype = ctypes.c_char_p
    program = ctypes.c_void_p()
    negation = b"""func.func @f(%x: tensor<?xf64>) -> tensor<?xf64> {
      %y = stablehlo.negate %x : tensor<?xf64>
      return %y : tensor<?xf64>
    }"""

    def compile_with(*options, source=negation):
        terminated = (ctypes.c_char_p * (len(options) + 1))(*options)
        return api.treadle_compile(source, ctypes.c_size_t(len(source)), terminated, ctypes.byref(program))

    def run(argument, result, count=1):
        arrays = [ctypes.byref(Array(array.ctypes.data, array.nbytes)) for array in (argument, result)]
        return api.treadle_run(program, arrays[0], ctypes.c_size_t(count), arrays[1], ctypes.c_size_t(1))

    fails = lambda status, message: status == 1 and message in api.treadle_error()
    assert fails(compile_with(source=b"func.func @f("), b"<input>:1")
    assert fails(compile_with(b"strict"), b"NAME=VALUE")
    assert fails(compile_with(b"targt=cpu"), b"the nearest is 'target'")
    x, y = np.arange(3.0), np.zeros(3)
    assert fails(run(x, y), b"'program' is null")

    assert compile_with(b"function=f", b"input=3xf64") == 0
    assert run(x, y) == 0
    assert_array_equal(y, -x)
    assert fails(run(x, y, count=0), b"has 1 arguments, but got 0")
    assert fails(run(x, y[:2]), b"result 0 is f64[3], of 24 bytes, but got 16")
    assert fails(run(np.zeros(25, np.uint8)[1:], y), b"not aligned")
    api.treadle_release(program)
