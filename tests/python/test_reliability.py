"""Ctrl-C, fork, exit, lack of memory, bad settings and crashes: the process lives, or ends with a message."""

import os
import pathlib
import signal
import subprocess
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import treadle

LARGE = bool(os.environ.get("TREADLE_LARGE_TESTS"))

PRELUDE = """
import glob, os, signal, sys, threading, time
import jax, jax.numpy as jnp, numpy as np
from jax import lax

endless = jax.jit(lambda x: lax.while_loop(lambda x: x[0] < 2, jnp.sin, x))

def press_ctrl_c(after):
    timer = threading.Timer(after, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()

# jaxlib raises KeyboardInterrupt from some of its waits even while the work goes on.
def wait_until_idle():
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.3)
        if time.process_time() - before < 0.003:
            return
    sys.exit("the work goes on")
"""

ENDLESS = """
func.func @main(%x: tensor<i1>) -> tensor<i1> {
  %0 = stablehlo.while(%s = %x) : tensor<i1> cond {
    stablehlo.return %s : tensor<i1>
  } do {
    %1 = stablehlo.or %s, %x : tensor<i1>
    stablehlo.return %1 : tensor<i1>
  }
  return %0 : tensor<i1>
}
"""


@pytest.mark.parametrize("target", ["cpu", "interpreter"])
def test_ctrl_c_stops_a_loop_and_spares_other_arrays(python, target):
    script = """
kept = jnp.arange(3) + 1
waits = [lambda y: y.block_until_ready(), np.asarray, lambda y: float((y + 1)[0])]
for size, wait in zip([1, 100_000, 1], waits):
    x = jnp.zeros(size)
    loop = endless.lower(x).compile()
    try:
        press_ctrl_c(0.2)
        wait(loop(x))
    except KeyboardInterrupt as error:
        print(type(error).__name__)
    wait_until_idle()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # As Jupyter does.
print(kept * 2)
"""
    assert python(PRELUDE + script, TREADLE_TARGET=target).split("\n") == ["KeyboardInterrupt"] * 3 + ["[2 4 6]"]


def test_ctrl_c_stops_a_compilation(python, tmp_path):
    script = """
lines = "".join(
    f"%{i + 1}a = stablehlo.tan %{i} : !t\\n %{i + 1} = stablehlo.power %{i + 1}a, %0 : !t\\n".replace("%", "%v")
    for i in range(10_000)
)
text = f"!t = tensor<100xf64>\\nfunc.func @main(%v0: !t) -> !t {{\\n{lines} return %v10000 : !t }}"
client = jax.devices()[0].client

def interrupt_once_it_has_begun():
    while not os.listdir(os.environ["TREADLE_DUMP"]):
        time.sleep(0.01)
    press_ctrl_c(0)

threading.Thread(target=interrupt_once_it_has_begun).start()
try:
    client.compile_and_load(text, jax.devices()[:1])
except KeyboardInterrupt:
    wait_until_idle()
    print("stopped", glob.glob(os.environ["TREADLE_DUMP"] + "/**/*codegen*", recursive=True))
print(jnp.arange(3) * 2)
"""
    assert python(PRELUDE + script, TREADLE_DUMP=str(tmp_path)) == "stopped []\n[0 2 4]"


def test_a_handler_of_the_script_keeps_its_work(python):
    script = """
pressed = []
signal.signal(signal.SIGINT, lambda *_: pressed.append(time.monotonic()))
goes_on = lambda _: np.bool_(not pressed or time.monotonic() < pressed[0] + 1)
condition = lambda n: jax.experimental.io_callback(goes_on, jax.ShapeDtypeStruct((), bool), n)
press_ctrl_c(0.5)
print(lax.while_loop(condition, lambda n: n + 1, 0) > 0)
"""
    assert python(PRELUDE + "import jax.experimental" + script) == "True"


def test_a_forked_child_compiles_and_runs(python):
    script = """
x = jnp.ones(1_000_000)
committed, doubled_sum = jax.device_put(x, jax.devices()[0]), jax.jit(lambda x: (x * 2).sum())
print(float(doubled_sum(committed)), flush=True)
for factor in [3, 4]:
    if (child := os.fork()) == 0:
        signal.alarm(60)
        print(float(jax.jit(lambda x: (x * factor).sum())(x)), flush=True)
        assert float(doubled_sum(committed)) == float(doubled_sum(jax.device_put(committed, jax.devices()[0])))
        try:
            committed + 1
        except RuntimeError as error:
            sys.exit("jax.device_put" not in str(error))
        sys.exit("it compiled for the parent's device")
    assert os.waitpid(child, 0)[1] == 0
print(float(jnp.cumsum(x)[4]))
"""
    assert python(PRELUDE + script).split() == ["2000000.0", "3000000.0", "4000000.0", "5.0"]


def test_exit_does_not_wait_for_work(python):
    script = """
results = [endless(jnp.zeros(100_000)) for _ in range(2)]
print("leaving")
"""
    assert python(PRELUDE + script) == "leaving"


def test_compile_and_drop_leaves_memory_and_mappings_flat(python):
    script = """
client, x = jax.devices()[0].client, jnp.zeros(8, "int32")
text = '''func.func @main(%x: tensor<8xi32>) -> tensor<8xi32> {{
  %c = stablehlo.constant dense<{}> : tensor<8xi32>
  %y = stablehlo.add %x, %c : tensor<8xi32>
  return %y : tensor<8xi32> }}'''

def cycle(numbers):
    for number in numbers:
        assert np.asarray(client.compile_and_load(text.format(number), jax.devices()[:1]).execute([x])[0])[0] == number
    return int(open("/proc/self/statm").read().split()[1]) * 4096, len(open("/proc/self/maps").readlines())

cycles = int(os.environ["CYCLES"])
print(*np.subtract(cycle(range(cycles // 2)), cycle(range(cycles // 2, cycles))) * -1)
"""
    grown_bytes, more_mappings = map(int, python(PRELUDE + script, CYCLES="20000" if LARGE else "400").split())
    assert grown_bytes < 4 << 20 and more_mappings < 10


@pytest.mark.skipif(not LARGE, reason="takes minutes; set TREADLE_LARGE_TESTS=1")
def test_benchmarks_give_the_same_bits_at_any_thread_count(python):
    script = f"""
import hashlib, sys, jax, numpy as np
sys.path.insert(0, {str(pathlib.Path(__file__).parents[2] / "benchmarks")!r})
import programs
for case in programs.CASES:
    function, arguments = case()
    results = jax.tree.leaves(jax.jit(function)(*arguments))
    print(case.__name__, hashlib.sha256(b"".join(np.asarray(result).tobytes() for result in results)).hexdigest())
"""
    one, two, seven = (python(script, TREADLE_THREADS=threads).splitlines() for threads in "127")
    assert len(one) > 20 and one == two == seven


def test_lack_of_memory_names_the_largest_buffers():
    def spectrum(x):
        square = jnp.outer(x, x)
        return jnp.sort(square, axis=0).sum(), x + 1

    x = jnp.ones(3_000_000, np.float32)
    with pytest.raises(jax.errors.JaxRuntimeError, match="RESOURCE_EXHAUSTED") as failure:
        jax.jit(spectrum, donate_argnums=0)(x)
    assert "TiB: f32[3000000,3000000] from" in str(failure.value) and "test_reliability.py:" in str(failure.value)
    assert x.sum() == 3_000_000


@pytest.mark.parametrize("command", ["run", "bench"])
def test_the_command_asks_for_the_memory_of_all_arguments_and_all_devices(cli, command):
    huge = jax.ShapeDtypeStruct((2**44,), np.uint8)
    program = cli.save("p.mlir", jax.jit(jnp.add).lower(huge, huge).as_text())
    assert "the arguments need 32.0 TiB" in cli(command, program, "--random-inputs", status=2)
    assert "its elements need 16.0 TiB" in cli(command, program, f"--input={2**44}xui8=1", status=2)

    rows = jax.NamedSharding(jax.sharding.Mesh(jax.devices()[:4], "x"), jax.P("x"))
    program = cli.save("p.mlir", jax.jit(lambda: lax.iota(np.uint8, 2**44), out_shardings=rows).lower().as_text())
    assert "needs 16.0 TiB for its results" in cli(command, program, status=2)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.int64, np.uint64])
@pytest.mark.parametrize("size", [1, 67])
def test_integer_corners_do_not_trap(dtype, size):
    limits = np.iinfo(dtype)
    full = lambda value: np.full(size, value).astype(dtype)
    least, ones, zero = full(limits.min), ~full(0), full(0)
    for actual, expected in [
        (lax.div(full(7), zero), ones),
        (lax.rem(full(7), zero), full(7)),
        (lax.div(least, ones), least),
        (lax.rem(least, ones), zero),
        (lax.shift_left(ones, full(limits.bits)), zero),
        (lax.shift_right_logical(ones, ones), zero),
        (lax.shift_right_arithmetic(ones, full(100)), ones),
    ]:
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(("index", "clamped"), [(-(2**63), 0), (-(2**32), 0), (2**32, 3), (2**63 - 1, 3)])
def test_indices_far_out_of_range(index, clamped):
    x, indices = np.arange(4.0), np.full((19, 1), index)
    raw = {"allow_negative_indices": False}
    assert lax.dynamic_slice(x, [jnp.int64(index)], [1], **raw) == clamped
    assert lax.dynamic_update_slice(x, np.array([9.0]), [jnp.int64(index)], **raw)[clamped] == 9
    gathered = lax.gather(x, indices, lax.GatherDimensionNumbers((), (0,), (0,)), (1,), mode="promise_in_bounds")
    np.testing.assert_array_equal(gathered, np.full(19, clamped))
    scattered = lax.scatter_add(x, indices, np.ones(19), lax.ScatterDimensionNumbers((), (0,), (0,)))
    np.testing.assert_array_equal(scattered, x)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--target=interpeter", "unknown target 'interpeter'; the nearest is 'interpreter'"),
        ("--target-features=sse2", "'sse2' must be written '+sse2' or '-sse2'"),
        ("--target-features=+sse2,,-fma", "an empty entry"),
        ("--target-features=-avx512ff", "unknown target feature 'avx512ff'; the nearest is 'avx512f'"),
        ("--target-features=-sse2", "remove part of x86-64 itself"),
        ("--emit=lvm", "cannot emit 'lvm'; the nearest is 'llvm'"),
        ("--stict", "unknown flag '--stict'; the nearest is '--strict'"),
        ("--function=mian", "no function @mian"),
    ],
)
def test_a_bad_flag_is_shown_with_the_nearest_good_one(cli, flag, message):
    assert message in cli("compile", cli.save("p.mlir", ENDLESS), "-o", "out", flag, status=2)


def test_misspelt_commands_options_and_variables(cli, monkeypatch):
    with pytest.raises(jax.errors.JaxRuntimeError, match="unknown setting 'strcit'; the nearest is 'strict'"):
        jax.jit(jnp.sin, compiler_options={"treadle_strcit": True})(1.0)
    monkeypatch.setenv("TREADLE_THREAD", "1")
    message = cli("complie", status=2)
    assert "unknown command 'complie'; the nearest is 'compile'" in message
    assert "TREADLE_THREAD has no effect; the nearest variable is TREADLE_THREADS" in message


def test_huge_sizes_are_compiled_or_refused_at_once(cli):
    program = lambda op: cli.save("p.mlir", f"func.func @main(%x: !t) {{ {op} return }}".replace("!t", huge))
    huge = f"tensor<{2**55}xf32>"
    keep = "stablehlo.custom_call @check.expect_eq(%0, %0) : (tensor<5xf32>, tensor<5xf32>) -> ()"
    cli(
        "compile", program(f"%0, %1 = chlo.top_k(%x, k = 5) : !t -> (tensor<5xf32>, tensor<5xi32>) {keep}"), "-o", "out"
    )
    call = "stablehlo.custom_call @f() {backend_config = {a = dense<1.0> : !t}} : () -> ()"
    assert "in its attribute a; the limit is" in cli("compile", program(call), "-o", "out", status=2)


def test_a_crash_of_the_command_leaves_a_reproducer(cli):
    command = [treadle.COMMAND_PATH, "run", cli.save("p.mlir", ENDLESS), "--input=true", "--dump=dump"]
    environment = os.environ | {"TMPDIR": str(cli.folder)}
    with subprocess.Popen(command, cwd=cli.folder, env=environment, stderr=subprocess.PIPE, text=True) as running:
        while not (cli.folder / "dump").exists() and running.poll() is None:
            time.sleep(0.01)
        running.send_signal(signal.SIGSEGV)
        message = running.communicate()[1]
    assert running.returncode == 3 and "internal error: Segmentation fault" in message
    assert pathlib.Path(message.split()[-1]).read_text() == ENDLESS


def test_damaged_files_are_compiled_or_refused(cli):
    lowered = jax.jit(lambda x: lax.fori_loop(0, 3, lambda i, x: x.at[i].set(x @ x), x)).lower(np.ones(4))
    files = [cli.save("p.mlir", lowered.as_text()), cli.save("p.hlo", lowered.as_text("hlo"))]
    cli("compile", files[0], "-o", "p.treadle")
    script = pathlib.Path(__file__).parents[2] / "scripts" / "check_damaged.py"
    options = ["--treadle", treadle.COMMAND_PATH, "--places", "200" if LARGE else "10"]
    subprocess.run([sys.executable, script, *options, *files, "p.treadle"], cwd=cli.folder, check=True)
