"""Kernels given as Triton IR, which need no Triton: how they are called, verified and checked."""

import json
from functools import partial

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import treadle

# Program p adds `amount` to the 8 elements from 8 p on, in x as well as in out.
KERNEL = """
tt.func public @shift(%x: !tt.ptr<f32>, %amount: f32, %out: !tt.ptr<f32>) attributes {noinline = false} {
  %c8 = arith.constant 8 : i32
  %id = tt.get_program_id x : i32
  %first = arith.muli %id, %c8 : i32
  %firsts = tt.splat %first : i32 -> tensor<8xi32>
  %lanes = tt.make_range {end = 8 : i32, start = 0 : i32} : tensor<8xi32>
  %at = arith.addi %firsts, %lanes : tensor<8xi32>
  %xs = tt.splat %x : !tt.ptr<f32> -> tensor<8x!tt.ptr<f32>>
  %from = tt.addptr %xs, %at : tensor<8x!tt.ptr<f32>>, tensor<8xi32>
  %values = tt.load %from : tensor<8x!tt.ptr<f32>> loc("shift.py":7:4)
  %amounts = tt.splat %amount : f32 -> tensor<8xf32>
  %sums = arith.addf %values, %amounts : tensor<8xf32>
  %outs = tt.splat %out : !tt.ptr<f32> -> tensor<8x!tt.ptr<f32>>
  %to = tt.addptr %outs, %at : tensor<8x!tt.ptr<f32>>, tensor<8xi32>
  tt.store %to, %sums : tensor<8x!tt.ptr<f32>>
  tt.store %from, %sums : tensor<8x!tt.ptr<f32>>
  tt.return
}
"""

PROGRAM = f"""
enzymexla_tt_ext.module @outer {{
  builtin.module @inner attributes {{enzymexla.num_warps = 4 : i32}} {{ {KERNEL} }}
}}
func.func @main(%x: tensor<16xf32>) -> (tensor<16xf32>, tensor<16xf32>) {{
  %one = stablehlo.constant dense<1> : tensor<i64>
  %two = stablehlo.constant dense<2> : tensor<i64>
  %amount = stablehlo.constant dense<3.0> : tensor<f32>
  %y = enzymexla_tt_ext.call @outer::@inner::@shift clusters in (%one, %one, %one) blocks in (%two, %one, %one)
      (%x, %amount, %x) {{output_operand_aliases = [#stablehlo.output_operand_alias<output_tuple_indices = [],
      operand_index = 2, operand_tuple_indices = []>]}}
      : (tensor<16xf32>, tensor<f32>, tensor<16xf32>) -> tensor<16xf32>
  return %y, %x : tensor<16xf32>, tensor<16xf32>
}}
"""

X = np.arange(16, dtype=np.float32)


@pytest.mark.parametrize("target", ["cpu", "interpreter"])
def test_enzyme_call_leaves_its_operands_alone(cli, target):
    y, x = cli.evaluate(PROGRAM, X, results=2, flags=("--target", target))
    assert_array_equal(y, X + 3)
    assert_array_equal(x, X)


def test_stored_and_reduced_programs_keep_the_kernel(cli):
    cli("compile", cli.save("whole.mlir", PROGRAM), "-o", "stored")
    cli("reduce", "whole.mlir", "--while", "grep -q 'treadle.triton\\|tt_ext' {}", "-o", "reduced.mlir")
    assert "treadle.triton" in (cli.folder / "reduced.mlir").read_text()
    cli("run", "reduced.mlir", "--random-inputs", "--compare")
    assert_array_equal(cli.evaluate((cli.folder / "stored").read_bytes(), X, results=2, flags=())[0], X + 3)
    assert json.loads(cli("explain", "whole.mlir", "--json"))["kernels"]


def test_file_from_jax(tmp_path):
    path = tmp_path / "shift.ttir"
    path.write_text(f"module {{ {KERNEL} }}")
    x = jax.numpy.asarray(X)
    assert_array_equal(treadle.triton_call(x, 2, kernel=path, grid=2, out_shape=x), X + 2)
    assert_array_equal(treadle.triton_call(x, kernel=KERNEL, grid=(2, 1), out_shape=x, amount=0.5), X + 0.5)
    assert_array_equal(x, X)


def test_kernel_in_hlo_text(cli):
    lowered = jax.jit(lambda x: treadle.triton_call(x, 2.0, kernel=KERNEL, grid=2, out_shape=x)).lower(X)
    assert_array_equal(cli.evaluate(lowered.as_text("hlo"), X, flags=())[0], X + 2)


def test_sharded_operands_are_gathered():
    mesh = jax.sharding.Mesh(jax.devices()[:4], ("d",))
    x = jax.device_put(X, jax.NamedSharding(mesh, jax.P("d")))
    assert_array_equal(jax.jit(lambda x: treadle.triton_call(x, 1.0, kernel=KERNEL, grid=2, out_shape=x))(x), X + 1)


def test_checking_names_the_program_and_the_access(cli):
    program = cli.save("k.mlir", PROGRAM.replace("16x", "13x"))
    message = cli("run", program, "--random-inputs", "--check-kernels", status=2)
    assert "kernel @inner::shift: program (1, 0, 0) reads out of bounds at shift.py:7" in message
    assert "byte 52 of argument 0, which has 52 bytes" in message
    cli("compile", program, "--check-kernels", "-o", "stored")
    assert "reads out of bounds" in cli("run", "stored", "--random-inputs", "--strict", status=2)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("@inner::@shift", "@inner::@shaft", "its source has no such tt.func, only [inner::shift]"),
        ("@outer::", "@other::", "there is no enzymexla_tt_ext.module @other"),
        ("%amount: f32,", "%amount: f32, %more: i32,", "it has 4 parameters, but is given 3"),
        ("(%x: !tt.ptr<f32>", "(%x: !tt.ptr<f16>", "parameter 0 (%x) has the type !tt.ptr<f16>, but is given f32[16]"),
        ("dense<2>", "dense<-2>", "its grid is (-2, 1, 1), but the size along x must be from 0 to 2147483647"),
        ("arith.addf %values", "arith.addf %at", "add needs f32, but has s32"),
        ("arith.addf %values", "arith.addf %later", "%later is not defined here"),
        ("arith.addf", "tt.frobnicate", "the op tt.frobnicate is not supported"),
        ("arith.addf", 'tt.elementwise_inline_asm "add.f32 $0, $1, $2;"', "inline assembly is not supported"),
        ("arith.addf", 'tt.extern_elementwise {symbol = "__nv_zeta"}', "the symbol __nv_zeta is in no library"),
        ("tensor<8xi32>", "tensor<7xi32>", "must be powers of two"),
        ("tensor<8xi32>", "tensor<8xi32, #blocked>", "this is TritonGPU IR"),
        ("tt.return", "tt.call @shift(%x, %amount, %out) : () -> ()", "is there a cycle?"),
    ],
)
def test_bad_kernels_are_refused_by_name(cli, old, new, cause):
    message = cli("run", cli.save("k.mlir", PROGRAM.replace(old, new)), "--random-inputs", status=2)
    assert "kernel @" in message
    assert cause in message


def test_calls_that_multiply_are_refused(cli):
    call = lambda i: f"tt.call @f{i}() : () -> ()\n"
    functions = "".join(f"tt.func private @f{i}() {{\n{call(i + 1) * 2 * (i < 64)}tt.return\n}}\n" for i in range(65))
    program = PROGRAM.replace("tt.return", call(0) + "tt.return").replace("tt.func", functions + "tt.func")
    assert "with its calls inlined" in cli("run", cli.save("k.mlir", program), "--random-inputs", status=2)


def test_a_kernel_alone_is_no_program(cli):
    assert "treadle.triton_call" in cli("run", cli.save("k.ttir", f"module {{ {KERNEL} }}"), status=2)


def test_damaged_kernels_give_errors():
    random, words = np.random.default_rng(0), KERNEL.split(" ")
    refused = 0
    for _ in range(60):
        damaged = words.copy()
        damaged[random.integers(8, len(words))] = random.choice(["", *words])
        call = jax.jit(partial(treadle.triton_call, kernel=" ".join(damaged), grid=2, out_shape=X, amount=1))
        try:
            call.lower(X).compile()
        except jax.errors.JaxRuntimeError as error:
            assert "kernel @shift: " in str(error)
            refused += 1
    assert refused > 10


def test_ctrl_c_stops_a_spin_lock(python):
    script = '''
import os, signal, threading, jax, numpy as np, treadle
kernel = """
tt.func public @wait(%lock: !tt.ptr<i32>) {
  %one = arith.constant 1 : i32
  scf.while : () -> () {
    %found = tt.atomic_cas acq_rel, gpu, %lock, %one, %one : (!tt.ptr<i32>, i32, i32) -> i32
    %goes_on = arith.cmpi ne, %found, %one : i32
    scf.condition(%goes_on)
  } do {
    scf.yield
  }
  tt.return
}"""
call = jax.jit(lambda: treadle.triton_call(kernel=kernel, grid=4, out_shape=np.int32(0), zeroed_outputs=True))
endless = call.lower().compile()
try:
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    endless().block_until_ready()
except KeyboardInterrupt:
    print(jax.numpy.arange(3) * 2)
'''
    assert python(script) == "[0 2 4]"
