"""Triton kernels, through Triton's own front end, against NumPy. test_triton_ir.py needs no Triton."""

from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import treadle
from treadle import _triton

triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")
libdevice = pytest.importorskip("triton.language.extra.libdevice")

f32, i32 = np.float32, np.int32


@pytest.fixture(params=["cpu", "sim-sm_90", "sim-gfx942", "cpu, checked and before Triton's passes"])
def launch(request, monkeypatch):
    """triton_call under jit. Before Triton's passes, the IR still has calls, block pointers and dead blocks."""
    options = {"treadle_target": request.param.split(",")[0], "treadle_check_kernels": "checked" in request.param}
    if "before" in request.param:
        monkeypatch.setattr(_triton, "_simplified", lambda module, *_: module)

    def run(kernel, grid, out_shape, *args, **keywords):
        def call(*arrays):
            given = iter(arrays)
            mixed = [next(given) if isinstance(arg, np.ndarray) else arg for arg in args]
            return treadle.triton_call(*mixed, kernel=kernel, grid=grid, out_shape=out_shape, **keywords)

        arrays = [arg for arg in args if isinstance(arg, np.ndarray)]
        return jax.tree.map(np.asarray, jax.jit(call, compiler_options=options)(*arrays))

    return run


def normal(*shape, dtype=f32):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(dtype)


def shaped(*shape, dtype=f32):
    return jax.ShapeDtypeStruct(shape, dtype)


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


@triton.jit
def scaled_sum(x, y, out, size, factor, WIDTH: tl.constexpr):
    first = tl.program_id(0) * WIDTH
    if first >= size:
        return
    at = first + tl.arange(0, WIDTH)
    tl.store(out + at, factor * tl.load(x + at, at < size) + tl.load(y + at, at < size), at < size)


@pytest.mark.parametrize("dtype", [np.float16, f32, np.int8])
def test_masked_elementwise_with_early_return(launch, dtype):
    x, y = (normal(2, 301) * 9).round().astype(dtype)
    assert_array_equal(launch(scaled_sum, 7, x, x, y, size=301, factor=3, WIDTH=64), 3 * x + y)


@triton.jit
def persistent_softmax(x, rows, columns, out, WIDTH: tl.constexpr):
    at = tl.arange(0, WIDTH)
    for row in tl.range(tl.program_id(0), rows, tl.num_programs(0), num_stages=2):
        values = tl.load(x + row * columns + at, at < columns, -float("inf"))
        weights = tl.exp(values - tl.max(values))
        tl.store(out + row * columns + at, weights / tl.sum(weights), at < columns)


def test_softmax_in_a_loop_over_rows(launch):
    x = normal(7, 333)
    assert_allclose(launch(persistent_softmax, 3, x, x, 7, 333, WIDTH=512, num_warps=8), softmax(x), rtol=1e-5)


@triton.autotune([triton.Config({"TILE": 32, "STEP": 16}), triton.Config({"TILE": 64, "STEP": 32})], key=["m"])
@triton.heuristics({"EVEN": lambda args: args["k"] % args["STEP"] == 0})
@triton.jit
def wrapped_matmul(a, b, m, n, k, b_down, b_across, out, TILE: tl.constexpr, STEP: tl.constexpr, EVEN: tl.constexpr):
    """Wraps rows and columns around instead of masking them, and moves its pointers."""
    across = tl.cdiv(n, TILE)
    tl.assume(across > 0)
    i = tl.program_id(0) // across * TILE + tl.arange(0, TILE)
    j = tl.program_id(0) % across * TILE + tl.arange(0, TILE)
    depth = tl.arange(0, STEP)
    left = a + (i % m)[:, None] * k + depth[None, :]
    right = b + depth[:, None] * b_down + (j % n)[None, :] * b_across
    total = tl.zeros((TILE, TILE), out.dtype.element_ty)
    for done in range(0, k, STEP):
        inside = (depth < k - done) | EVEN
        total += tl.dot(tl.load(left, inside[None, :], 0.0), tl.load(right, inside[:, None], 0.0))
        left += STEP
        right += STEP * b_down
    tl.store(out + i[:, None] * n + j[None, :], total, (i < m)[:, None] & (j < n)[None, :])


@pytest.mark.parametrize(("dtype", "transposed"), [(f32, False), (np.float16, True), (ml_dtypes.bfloat16, False)])
def test_matmul_with_moving_pointers(launch, dtype, transposed):
    a, b = normal(37, 50, dtype=dtype), normal(50, 45, dtype=dtype)
    grid = lambda args: triton.cdiv(37, args["TILE"]) * triton.cdiv(45, args["TILE"])
    stored, strides = (b.T.copy(), (1, 50)) if transposed else (b, (45, 1))
    out = launch(wrapped_matmul, grid, shaped(37, 45), a, stored, 37, 45, 50, *strides)
    assert_allclose(out, a.astype(f32) @ b.astype(f32), atol=1e-4)


@triton.jit
def windowed_matmul(a, b, out, M: tl.constexpr, K: tl.constexpr):
    left = tl.make_block_ptr(a, (M, K), (K, 1), (tl.program_id(0) * 16, 0), (16, 32), (1, 0))
    right = tl.make_block_ptr(b, (K, 16), (16, 1), (0, 0), (32, 16), (1, 0))
    total = tl.zeros((16, 16), tl.int32)
    for _ in range(tl.cdiv(K, 32)):
        total += tl.dot(
            tl.load(left, boundary_check=(0, 1), padding_option="zero"),
            tl.load(right, boundary_check=(0,), padding_option="zero"),
        )
        left, right = tl.advance(left, (0, 32)), tl.advance(right, (32, 0))
    result = tl.make_block_ptr(out, (M, 16), (16, 1), (tl.program_id(0) * 16, 0), (16, 16), (1, 0))
    tl.store(result, total, boundary_check=(0,))


def test_integer_matmul_with_block_pointers(launch):
    a, b = (normal(21, 70) * 30).astype(np.int8), (normal(70, 16) * 30).astype(np.int8)
    out = launch(windowed_matmul, 2, shaped(21, 16, dtype=i32), a, b, M=21, K=70)
    assert_array_equal(out, a.astype(i32) @ b.astype(i32))


@triton.jit
def batched_product(a, b, out):
    batch, i, k = tl.arange(0, 2)[:, None, None], tl.arange(0, 128)[None, :, None], tl.arange(0, 64)
    left = tl.load(a + (batch * 128 + i) * 64 + k[None, None, :])
    right = tl.load(b + (batch * 64 + k[None, :, None]) * 32 + tl.arange(0, 32)[None, None, :])
    tl.store(out + tl.reshape(tl.arange(0, 8192), (2, 128, 32)), tl.dot(left, right))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e4m3fnuz])
def test_batched_product_of_narrow_floats(launch, dtype):
    a, b = normal(2, 128, 64, dtype=dtype), normal(2, 64, 32, dtype=dtype)
    assert_allclose(launch(batched_product, 1, shaped(2, 128, 32), a, b), a.astype(f32) @ b.astype(f32), atol=1e-4)


@pytest.mark.parametrize(("target", "instruction"), [("sm_90", "mma.sync"), ("gfx942", "v_mfma")])
def test_gpus_use_their_matrix_cores(cli, target, instruction):
    call = partial(treadle.triton_call, kernel=batched_product, grid=1, out_shape=shaped(2, 128, 32))
    program = jax.jit(call).lower(shaped(2, 128, 64, dtype=np.float16), shaped(2, 64, 32, dtype=np.float16))
    cli("compile", cli.save("k.mlir", program.as_text()), "--target", target, "--emit", "asm", "-o", "k.s")
    assert instruction in (cli.folder / "k.s").read_text()


@triton.jit
def rows_by_descriptor(x, rows, scattered, summed):
    chosen = tl.load(rows + tl.arange(0, 8))
    block = tl.make_tensor_descriptor(x, [10, 12], [12, 1], [1, 16]).gather(chosen, 0)
    tl.make_tensor_descriptor(scattered, [8, 12], [12, 1], [1, 16]).scatter(block, 7 - tl.arange(0, 8), 0)
    padded = tl.make_tensor_descriptor(x, [10, 12], [12, 1], [4, 16], padding_option="nan").load([8, 0])
    sums = tl.make_tensor_descriptor(summed, [4, 16], [16, 1], [4, 16])
    sums.atomic_add([0, 0], padded)


def test_descriptors_gather_scatter_pad_and_add(launch):
    x, rows = normal(10, 12), np.array([3, 9, 10, 0, 3, 1, -1, 5], i32)
    scattered, summed = launch(rows_by_descriptor, 2, (shaped(8, 12), shaped(4, 16)), x, rows, zeroed_outputs=True)
    assert_array_equal(scattered[::-1], np.pad(x, ((0, 1), (0, 0)))[rows])
    assert_array_equal(summed, np.pad(2 * x[8:], ((0, 2), (0, 4)), constant_values=np.nan))


@triton.jit
def persistent_matmul(a, b, tiles, out):
    """Takes descriptors, and stores each tile in two halves."""
    for tile in tl.range(tl.program_id(0), tiles, tl.num_programs(0), flatten=True, warp_specialize=True):
        first, total = tl.multiple_of(tile * 16, 16), tl.zeros((16, 32), tl.float32)
        for k in range(0, a.shape[1], 16):
            total = tl.dot(a.load([first, k]), b.load([0, k]).T, total)
        left, right = total.reshape(16, 2, 16).permute(0, 2, 1).split()
        out.store([first, 0], left)
        out.store([first, 16], right)


def test_descriptors_as_parameters(launch):
    a, b = normal(70, 40, dtype=np.float16), normal(24, 40, dtype=np.float16)
    blocks = {"a": (16, 16), "b": (32, 16), "out": (16, 16)}
    out = launch(persistent_matmul, 2, shaped(70, 24), a, b, 5, descriptors=blocks)
    assert_allclose(out, a.astype(f32) @ b.astype(f32).T, atol=1e-4)


@triton.jit
def attend_to_block(state, q, keys, values, rows, start):
    top, mass, total = state
    scores = tl.dot(q, keys.load([start, 0]).T) * (1.44269504 / 4)
    scores = tl.where(rows[:, None] >= start + tl.arange(0, 16)[None, :], scores, -1e9)
    new_top = tl.maximum(top, tl.max(scores, 1))
    weights, decay = tl.exp2(scores - new_top[:, None]), tl.exp2(top - new_top)
    total = tl.dot(weights.to(tl.float16), values.load([start, 0]), total * decay[:, None])
    return new_top, mass * decay + tl.sum(weights, 1), total


@triton.jit
def causal_attention(q, k, v, length, out, logs):
    queries = tl.make_tensor_descriptor(q, [length, 16], [16, 1], [32, 16])
    keys = tl.make_tensor_descriptor(k, [length, 16], [16, 1], [16, 16])
    values = tl.make_tensor_descriptor(v, [length, 16], [16, 1], [16, 16])
    first = tl.program_id(0) * 32
    rows, mine = first + tl.arange(0, 32), queries.load([first, 0])
    state = tl.full((32,), -float("inf"), tl.float32), tl.zeros((32,), tl.float32), tl.zeros((32, 16), tl.float32)
    for start in range(0, first + 32, 16):
        state = attend_to_block(state, mine, keys, values, rows, start)
    top, mass, total = state
    tl.make_tensor_descriptor(out, [length, 16], [16, 1], [32, 16]).store([first, 0], total / mass[:, None])
    tl.store(logs + rows, top + tl.log2(mass), rows < length)


def test_attention_with_descriptors(launch):
    q, k, v = normal(3, 45, 16, dtype=np.float16)
    out, logs = launch(causal_attention, 2, (shaped(45, 16), shaped(45)), q, k, v, 45)
    scores = np.where(np.tri(45, dtype=bool), q.astype(f32) @ k.astype(f32).T / 4, -np.inf)
    assert_allclose(out, softmax(scores) @ v.astype(f32), atol=2e-3)
    assert_allclose(logs, np.log2(np.exp(scores).sum(1)), atol=1e-4)


@triton.jit
def locked_column_sums(x, sums, locks, columns, GROUPS: tl.constexpr):
    """As in layer norm's backward pass: the first holder of a lock stores, and the others add."""
    at, group = tl.arange(0, 128), tl.program_id(0) % GROUPS
    mine = tl.load(x + tl.program_id(0) * columns + at, at < columns)
    shared = sums + group * columns + at
    while tl.atomic_cas(locks + group, 0, 1) != 0:
        pass
    if tl.load(locks + GROUPS + group) == 0:
        tl.atomic_xchg(locks + GROUPS + group, 1)
    else:
        mine += tl.load(shared, at < columns)
    tl.store(shared, mine, at < columns)
    tl.debug_barrier()
    tl.atomic_xchg(locks + group, 0)


def test_spin_lock(launch):
    x = (normal(600, 100) * 10).round()
    sums, locks = launch(
        locked_column_sums, 600, (shaped(2, 100), shaped(4, dtype=i32)), x, columns=100, GROUPS=2, zeroed_outputs=True
    )
    assert_array_equal(sums, x.reshape(-1, 2, 100).sum(0))
    assert_array_equal(locks, [0, 0, 1, 1])


@triton.jit
def tally(keys, weights, counts, halves, largest, tickets):
    at = tl.program_id(0) * 32 + tl.arange(0, 32)
    key, weight = tl.load(keys + at), tl.load(weights + at)
    tl.store(tickets + at, tl.atomic_add(counts + key, 1, key != 3, sem="relaxed"), key != 3)
    tl.atomic_add(halves + key, weight.to(tl.float16))
    tl.atomic_max(largest + key, weight)


def test_atomics(launch):
    keys, weights = np.random.default_rng(0).integers(0, 5, 256, i32), (normal(256) * 4).round()
    shapes = shaped(5, dtype=i32), shaped(5, dtype=np.float16), shaped(5), keys
    counts, halves, largest, tickets = launch(tally, 8, shapes, keys, weights, zeroed_outputs=True)
    for key in range(5):
        assert counts[key] == (key != 3) * np.sum(keys == key)
        assert (halves[key], largest[key]) == (weights[keys == key].sum(), weights[keys == key].max())
    assert sorted(tickets[keys == 1]) == list(range(counts[1]))


@triton.jit
def compose(scale, shift, next_scale, next_shift):
    return scale * next_scale, shift * next_scale + next_shift


@triton.jit
def nearer_to_zero(a, b):
    if tl.abs(a) < tl.abs(b):  # noqa: SIM108
        result = a
    else:
        result = b
    return result


@triton.jit
def along_axis(x, y, scanned, backwards, where, least, AXIS: tl.constexpr):
    at = tl.reshape(tl.arange(0, 1024), (4, 8, 32))
    a, b = tl.load(x + at), tl.load(y + at)
    tl.store(scanned + at, tl.associative_scan((a, b), AXIS, compose)[1])
    tl.store(backwards + at, tl.cumsum(a, AXIS, reverse=True))
    rest = tl.arange(0, 1024 // a.shape[AXIS])
    tl.store(where + rest, tl.ravel(tl.argmax(a, AXIS)))
    tl.store(least + rest, tl.ravel(tl.reduce(a, AXIS, nearer_to_zero)))


@pytest.mark.parametrize("axis", range(3))
def test_scans_and_reductions(launch, axis):
    x, y = normal(2, 4, 8, 32)
    shapes = x, x, x.argmax(axis).astype(i32), x.max(axis)
    scanned, backwards, where, least = launch(along_axis, 1, shapes, x, y, AXIS=axis)
    expected = np.moveaxis(y.copy(), axis, 0)
    for i in range(1, len(expected)):
        expected[i] += expected[i - 1] * x.take(i, axis)
    assert_allclose(scanned, np.moveaxis(expected, 0, axis), rtol=1e-4, atol=1e-5)
    assert_allclose(backwards, np.flip(np.flip(x, axis).cumsum(axis), axis), atol=1e-5)
    assert_array_equal(where, x.argmax(axis))
    assert_array_equal(abs(least), abs(x).min(axis))


@triton.jit
def rearrange(x, positions, out, counts):
    at = tl.arange(0, 64)
    values, chosen = tl.load(x + at), tl.load(positions + at)
    even, odd = tl.split(tl.reshape(values, (32, 2)))
    tl.store(out + at, tl.ravel(tl.join(odd, even)))
    tl.store(out + 64 + at, tl.ravel(tl.trans(tl.reshape(values, (2, 4, 8)), (2, 0, 1))))
    tl.store(out + 128 + at, tl.gather(values, chosen, 0))
    tl.store(out + 192 + at, tl.load(x + chosen))
    tl.store(out + 319 - at, tl.sort(values))
    tl.store(counts + at, tl.histogram(chosen, 64))


def test_rearrangements(launch):
    x, positions = normal(64), np.random.default_rng(1).integers(0, 64, 64, i32)
    out, counts = launch(rearrange, 1, (shaped(5, 64), positions), x, positions)
    swapped, transposed = x.reshape(32, 2)[:, ::-1].ravel(), x.reshape(2, 4, 8).transpose(2, 0, 1).ravel()
    assert_array_equal(out, [swapped, transposed, x[positions], x[positions], np.sort(x)[::-1]])
    assert_array_equal(counts, np.bincount(positions, minlength=64))


@triton.jit
def fibonacci_in_place(x, limit):
    """Loads see memory as it was where they stand, and a loop's states change all at once."""
    at = tl.arange(0, 32)
    a = tl.load(x + at)
    tl.store(x + at, 0)
    b = a + 1
    while tl.max(a) < limit:
        a, b = b, a + b
    tl.store(x + 31 - at, a)


def test_order_of_memory_and_states(launch):
    x = np.arange(32, dtype=i32)
    a, b = x, x + 1
    while a.max() < 1000:
        a, b = b, a + b
    assert_array_equal(launch(fibonacci_in_place, 1, x, x, 1000, input_output_aliases={0: 0}), a[::-1])


@triton.jit
def random_words(seed, out):
    at = tl.arange(0, 64)
    tl.store(out + at, tl.randint(seed, at))


def test_random_numbers(launch):
    counter, key = [np.arange(64, dtype=np.uint64), *np.zeros((3, 64), np.uint64)], [123, 0]
    for _ in range(10):  # Philox 4x32
        first, second = counter[0] * 0xD2511F53, counter[2] * 0xCD9E8D57
        counter = [second >> 32 ^ counter[1] ^ key[0], second % 2**32, first >> 32 ^ counter[3] ^ key[1], first % 2**32]
        key = [(key[0] + 0x9E3779B9) % 2**32, (key[1] + 0xBB67AE85) % 2**32]
    assert_array_equal(launch(random_words, 1, shaped(64, dtype=np.uint32), 123), counter[0])


@triton.jit
def library_calls(x, out):
    at = tl.arange(0, 64)
    v = tl.load(x + at)
    results = libdevice.asin(v), libdevice.acos(v), libdevice.atan(v), libdevice.atanh(v)
    results += libdevice.sinh(v), libdevice.cosh(v), libdevice.asinh(v), libdevice.acosh(v)
    results += tl.exp2(v), tl.log2(v), libdevice.log10(v), libdevice.hypot(v, v * 2), libdevice.isinf(v)
    for i in tl.static_range(len(results)):
        tl.store(out + i * 64 + at, results[i])


@pytest.mark.parametrize("dtype", [f32, np.float64])
def test_device_library(launch, dtype):
    x = normal(64, dtype=dtype) * np.repeat([0.5, 30], 32).astype(dtype)
    x[:8] = 0, 1, -1, np.inf, -np.inf, np.nan, 1e30, 1e-20
    functions = [np.arcsin, np.arccos, np.arctan, np.arctanh, np.sinh, np.cosh, np.arcsinh, np.arccosh]
    functions += [np.exp2, np.log2, np.log10, lambda v: np.hypot(v, v * 2), np.isinf]
    with np.errstate(all="ignore"):
        expected = np.array([function(x.astype(np.longdouble)) for function in functions], dtype)
    assert_allclose(launch(library_calls, 1, expected, x), expected, rtol=4 * np.finfo(dtype).eps)


@triton.jit
def narrow(x, nearest, towards_zero, unsigned):
    at = tl.arange(0, 16)
    v = tl.load(x + at)
    tl.store(nearest + at, v.to(tl.float8e4nv))
    tl.store(towards_zero + at, v.to(tl.float16, fp_downcast_rounding="rtz"))
    bits = v.to(tl.uint32, bitcast=True)
    tl.store(unsigned + at, tl.where(bits > 5, (bits >> 3) // 7, 0).to(tl.uint64))


def test_conversions(launch):
    x = normal(16) * 400
    shapes = shaped(16, dtype=ml_dtypes.float8_e4m3fn), shaped(16, dtype=np.float16), shaped(16, dtype=np.uint64)
    nearest, towards_zero, unsigned = launch(narrow, 1, shapes, x)
    assert_array_equal(nearest.astype(f32), x.clip(-448, 448).astype(nearest.dtype).astype(f32))
    assert_array_equal(towards_zero, (x.view(np.uint32) >> 13 << 13).view(f32))
    assert_array_equal(unsigned, (x.view(np.uint32) >> 3) // 7)


@triton.jit(noinline=True)
def sign_of(number):
    if number < 0:
        return -1
    return 1


@triton.jit
def assorted(x, flags, count, out, negated):
    tl.extra.cuda.gdc_wait()
    at = tl.arange(0, 16)
    v, flag = tl.load(x + at, volatile=True), tl.load(flags + at)
    counted = tl.zeros((16,), tl.int64)
    for i in range(count, 0, -3):
        counted = counted * 2 + i
    results = counted, tl.umulhi(v.to(tl.uint64), (v * 3).to(tl.uint64)), v // -7, v % (at + 1), v >> at
    results += tl.load(tl.where(flag, x + at, x + 15 - at)), tl.load(x + 3 + 0 * at, flag, -1), tl.flip(v, 0)
    results += v - tl.sum(v[None, :], 1, keep_dims=True).reshape(1), v * sign_of(tl.min(v)), (v > 0) + flag
    results += tl.clamp(v.to(tl.float64), -50.0, 9.0), tl.load(x + (at + 250).to(tl.uint8), at >= 6, 0)
    for i in tl.static_range(len(results)):
        tl.store(out + i * 16 + at, results[i])
    tl.store(negated + at, ~flag)


def test_assorted_integer_ops(launch):
    v, flag, at = (normal(16) * 1000).astype(np.int64), normal(16, 1)[:, 0] > 0, np.arange(16)
    out, negated = launch(assorted, 1, (shaped(13, 16, dtype=np.int64), flag), v, flag, 7)
    high = np.array([(int(e) % 2**64) * (3 * int(e) % 2**64) >> 64 for e in v], np.uint64).view(np.int64)
    expected = [np.full(16, (7 * 2 + 4) * 2 + 1), high, (v / -7).astype(int), np.fmod(v, at + 1), v >> at]
    expected += [np.where(flag, v, v[::-1]), np.where(flag, v[3], -1), v[::-1], v - v.sum(), -v, (v > 0) ^ flag]
    assert_array_equal(out, [*expected, v.clip(-50, 9), np.pad(v[:10], (6, 0))])
    assert_array_equal(negated, ~flag)


@triton.jit
def block_scaled(a, a_scales, b, b_scales, out):
    i, two = tl.arange(0, 16), tl.arange(0, 2)
    left = tl.load(a + i[:, None] * 32 + tl.arange(0, 32)[None, :])
    right = tl.load(b + tl.arange(0, 64)[:, None] * 16 + i[None, :])
    scales = i[:, None] * 2 + two[None, :]
    product = tl.dot_scaled(left, tl.load(a_scales + scales), "e2m1", right, tl.load(b_scales + scales), "e4m3")
    tl.store(out + i[:, None] * 16 + i[None, :], product)


def test_block_scaled_product(launch):
    random = np.random.default_rng(2)
    codes, scales = random.integers(0, 16, (16, 64), np.uint8), random.integers(125, 130, (2, 16, 2), np.uint8)
    b = normal(64, 16, dtype=ml_dtypes.float8_e4m3fn)
    out = launch(block_scaled, 1, shaped(16, 16), codes[:, ::2] | codes[:, 1::2] << 4, scales[0], b, scales[1])
    factors = np.repeat(2.0 ** (scales - 127.0), 32, axis=2)
    a = codes.view(ml_dtypes.float4_e2m1fn).astype(f32)
    assert_allclose(out, (a * factors[0]) @ (b.astype(f32) * factors[1].T), atol=1e-3)


@triton.jit
def through_table(x, y, table, out):
    """As in a grouped product, the arrays are found by addresses in memory."""
    tl.store(table + tl.program_id(0), (x if tl.program_id(0) == 0 else y).to(tl.int64))
    chosen = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    tl.store(out + tl.program_id(0) * 16 + tl.arange(0, 16), tl.load(chosen + tl.arange(0, 16)))


def test_pointers_in_memory(launch):
    x = normal(2, 16)
    assert_array_equal(launch(through_table, 2, (shaped(2, dtype=np.int64), x), *x)[1], x)


@triton.jit
def large_transpose(x, out):
    at = tl.program_id(0) * 16384 + tl.arange(0, 128)[:, None] * 128 + tl.arange(0, 128)[None, :]
    v = tl.exp(tl.load(x + at))
    tl.store(out + at, v - v.T)


def test_tiles_larger_than_shared_memory(launch):
    x = normal(2, 128, 128)
    assert_allclose(launch(large_transpose, 2, x, x), np.exp(x) - np.exp(x).transpose(0, 2, 1), atol=1e-4)


def test_vmap_and_loops():
    def add(x, y):
        return treadle.triton_call(x, y, kernel=scaled_sum, grid=2, out_shape=x, size=20, factor=2.0, WIDTH=16)

    x, y = normal(3, 20), normal(20)
    assert_array_equal(jax.vmap(add, (0, None))(x, y), 2 * x + y)
    repeated = jax.lax.fori_loop(0, 3, lambda _, state: add(state, jnp.asarray(y)), x[0])
    assert_allclose(repeated, 8 * x[0] + 7 * y, atol=1e-5)


@triton.jit
def positive_only(x, out):
    v = tl.load(x + tl.program_id(0))
    tl.device_assert(v > 0, "x is positive")
    tl.store(out + tl.program_id(0), v)


def test_assertions(launch):
    x = np.array([1, 2, -3, 4], f32)
    assert_array_equal(launch(positive_only, 4, x, abs(x), debug=True), abs(x))
    with pytest.raises(Exception, match=r'program \(2, 0, 0\) fails the assertion "x is positive" at .*test_triton.py'):
        launch(positive_only, 4, x, x, debug=True)


@pytest.mark.parametrize("features", ["-avx512f", "-avx512f,-avx2,-avx,-fma,-f16c"])
def test_narrower_vectors(features):
    a, b = normal(37, 50, dtype=np.float16), normal(50, 45, dtype=np.float16)
    call = partial(treadle.triton_call, kernel=wrapped_matmul, grid=4, out_shape=shaped(37, 45))
    options = {"treadle_target_features": features}
    out = jax.jit(lambda a, b: call(a, b, 37, 45, 50, 45, 1), compiler_options=options)(a, b)
    assert_allclose(out, a.astype(f32) @ b.astype(f32), atol=1e-4)


def test_wrong_arguments():
    x = normal(4)
    with pytest.raises(TypeError, match=r"positive_only takes \(x, out\), but is given 3"):
        treadle.triton_call(x, x, kernel=positive_only, grid=4, out_shape=x)
    with pytest.raises(TypeError, match="x is an array"):
        treadle.triton_call(kernel=positive_only, grid=4, out_shape=x, x=x)


def test_example(python):
    path = Path(__file__).parents[2] / "examples" / "triton_kernel.py"
    assert float(python(f"import runpy; runpy.run_path({str(path)!r})", JAX_ENABLE_X64=None).split()[-1]) < 1e-5
