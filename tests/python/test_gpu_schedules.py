"""Each of the GPU's schedules, on both simulators: right against NumPy, and chosen where it should be."""

import re

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax import lax

f32, f16, bf16 = np.float32, np.float16, ml_dtypes.bfloat16
e4m3, e5m2 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
e4m3_fnuz, e5m2_fnuz = ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2fnuz


def normal(*shape, dtype=f32, seed=0):
    return np.random.default_rng((seed, *shape)).standard_normal(shape).astype(dtype)


def whole(*shape, dtype=f32, seed=0, high=4):
    """Numbers whose sums are exact in any order."""
    return np.random.default_rng((seed, *shape)).integers(1 - high, high, shape).astype(dtype)


class Simulated:
    def __init__(self, target, cli):
        self.target, self.cli = target, cli

    def __call__(self, function, *arguments, **options):
        lowered = jax.jit(function).lower(*arguments)
        self.program = self.cli.save("program.mlir", lowered.as_text())
        self.compiled = lowered.compile({"treadle_target": self.target, **options})
        return jax.tree.map(np.asarray, self.compiled(*arguments))

    def plan(self):
        return self.cli("explain", self.program, "--target", self.target)

    def ir(self):
        return self.cli("compile", self.program, "--target", self.target, "--emit", "llvm")

    def temp_bytes(self):
        return self.compiled.memory_analysis().temp_size_in_bytes


@pytest.fixture(params=["sim-sm_90", "sim-gfx942"])
def gpu(request, cli):
    return Simulated(request.param, cli)


def test_neighbours_share_a_thread(gpu):
    x, y = normal(70, 128), normal(128)
    np.testing.assert_allclose(gpu(lambda x, y: jnp.tanh(x) * y, x, y), np.tanh(x) * y, atol=1e-6)
    assert "4 unrolled" in gpu.plan()


@pytest.mark.parametrize(
    ("shape", "axes", "teams"),
    [
        ((300, 1000), 1, True),
        ((3, 70_001), 1, True),
        ((5000, 37), 0, True),
        ((5000, 2), 0, True),
        ((7, 300, 9), (0, 2), True),
        ((40, 30, 50), 1, True),
        ((300_000,), 0, True),
        ((140_000, 11), 1, True),
        ((11, 140_001), 0, False),
    ],
)
def test_reductions(gpu, shape, axes, teams):
    x = whole(*shape, high=30)
    total, largest = gpu(lambda x: (lax.reduce(x, f32(5), lax.add, np.atleast_1d(axes)), x.max(axes)), x)
    np.testing.assert_array_equal(total, x.sum(axes) + 5)
    np.testing.assert_array_equal(largest, x.max(axes))
    assert ("by teams" in gpu.plan()) == teams


@pytest.mark.parametrize("dtype", [np.float64, bf16, np.int8])
def test_the_first_of_equal_extremes_is_found(gpu, dtype):
    x = whole(33, 2100, dtype=dtype, high=100)
    rows, columns = gpu(lambda x: (x.argmax(1), x.argmin(0)), x)
    np.testing.assert_array_equal(rows, x.astype(f32).argmax(1))
    np.testing.assert_array_equal(columns, x.astype(f32).argmin(0))


def test_strict_sums_keep_their_order(gpu):
    x = normal(5, 3000)
    np.testing.assert_array_equal(gpu(lambda x: x.sum(1), x, treadle_strict=True), x.cumsum(1)[:, -1])


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(("shape", "axis"), [((37, 100), 1), ((100, 37), 0), ((3, 5001), 1), ((2500, 3), 0)])
def test_scans(gpu, shape, axis, reverse):
    x, flip = whole(*shape), (lambda a: np.flip(a, axis) if reverse else a)
    sums, highs = gpu(lambda x: (lax.cumsum(x, axis, reverse), lax.cummax(x * x, axis, reverse)), x)
    np.testing.assert_array_equal(sums, flip(flip(x).cumsum(axis)))
    np.testing.assert_array_equal(highs, flip(np.maximum.accumulate(flip(x * x), axis)))


@pytest.mark.parametrize("dtype", [f32, np.float64, np.int8])
@pytest.mark.parametrize(("shape", "order"), [((70, 45), (1, 0)), ((3, 64, 33), (0, 2, 1)), ((40, 5, 17), (2, 1, 0))])
def test_transposes_go_through_shared_memory(gpu, shape, order, dtype):
    x = whole(*shape, dtype=dtype, high=60)
    y = x.transpose(order).copy()[::-1]
    np.testing.assert_array_equal(gpu(lambda x, y: x.transpose(order) + y, x, y), x.transpose(order) + y)
    assert "1 staged" in gpu.plan()


@pytest.mark.parametrize("edge", ["constant", "wrap", "edge"])
def test_stencils_go_through_shared_memory(gpu, edge):
    def laplacian(u, xp):
        def moved(axis, step):
            if edge == "wrap":
                return xp.roll(u, -step, axis)
            padded = xp.pad(u, [(2, 2) if d == axis else (0, 0) for d in range(3)], edge)
            return padded[(slice(None),) * axis + (slice(2 + step, 2 + step + u.shape[axis]),)]

        return sum((axis + step + 3) * moved(axis, step) for axis in range(3) for step in (-1, 1)) - 6 * u

    u = whole(5, 35, 70)
    np.testing.assert_array_equal(gpu(lambda u: laplacian(u, jnp), u), laplacian(u, np))
    assert "1 staged" in gpu.plan()


@pytest.mark.parametrize(
    ("dtype", "count", "how"), [(f32, 20, "in order"), (f32, 700, "sorted by target"), (np.int32, 700, "atomics")]
)
@pytest.mark.parametrize("window", [(), (5,)])
def test_scattered_sums_have_the_bits_of_a_loop(gpu, dtype, count, how, window):
    indices = np.random.default_rng(0).integers(0, 50, count)
    array, updates = np.ones((40, *window), dtype), (normal(count, *window) * 100).astype(dtype)
    expected = array.copy()
    np.add.at(expected, indices[indices < 40], updates[indices < 40])
    np.testing.assert_array_equal(gpu(lambda a, i, u: a.at[i].add(u, mode="drop"), array, indices, updates), expected)
    assert how in gpu.plan()


def test_overlapping_windows_are_written_in_order(gpu):
    starts, updates = np.random.default_rng(0).integers(0, 95, (60, 1)), normal(60, 6)
    expected = np.zeros(100, f32)
    for (start,), update in zip(starts, updates, strict=True):
        expected[start : start + 6] = update
    numbers = lax.ScatterDimensionNumbers((1,), (), (0,))
    actual = gpu(lambda i, u: lax.scatter(jnp.zeros(100, f32), i, u, numbers), starts, updates)
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("shape", [(3001,), (5, 700), (50, 13), (3, 256)])
def test_sorts_are_stable_and_stay_on_the_gpu(gpu, shape):
    x, y = whole(*shape, high=50), whole(*shape, dtype=np.int64, seed=1)
    order, both, top = gpu(lambda x, y: (x.argsort(), jnp.lexsort((x, y)), lax.top_k(x, 7)[0]), x, y)
    np.testing.assert_array_equal(order, x.argsort(stable=True))
    np.testing.assert_array_equal(both, np.lexsort((x, y)))
    np.testing.assert_array_equal(top, -np.sort(-x)[..., :7])
    assert "on the host" not in gpu.plan()


def test_a_call_on_the_host_is_named(gpu):
    x = normal(4, 32)
    np.testing.assert_allclose(gpu(lambda x: abs(jnp.fft.rfft(x + 1)), x), abs(np.fft.rfft(x + 1)), atol=1e-4)
    assert "treadle.fft on the host" in gpu.plan()


def test_loops_and_branches(gpu):
    def steps(x, cond, while_loop):
        def advance(state):
            old, now, count = state
            return now, cond(count % 3 == 0, lambda: 3 * now + old[::-1], lambda: 3 * now - old), count + 1

        return while_loop(lambda state: abs(state[1]).max() < 1000, advance, (x, 2 * x, 0))

    def plain_loop(goes_on, advance, state):
        while goes_on(state):
            state = advance(state)
        return state

    x = whole(300)
    expected = steps(x, lambda test, yes, no: yes() if test else no(), plain_loop)
    for actual, wanted in zip(gpu(lambda x: steps(x, lax.cond, lax.while_loop), x), expected, strict=True):
        np.testing.assert_array_equal(actual, wanted)


def instruction_for(lhs, rhs, target):
    """A pattern for the matrix instruction that multiplies these types, or None."""
    if target == "sim-sm_90":
        names, wide = {e4m3: "e4m3", e5m2: "e5m2"}, {f16: r"mma\.m16n8k16\S*f32\.f32", bf16: r"mma\.m16n8k16\S*bf16"}
    else:
        names, wide = {e4m3_fnuz: "fp8", e5m2_fnuz: "bf8"}, {f16: r"mfma\S*x16f16", bf16: r"mfma\S*x16bf16"}
    if lhs in names and rhs in names:
        return rf"(mma|mfma)\S*({names[lhs]}\.{names[rhs]}|{names[rhs]}\.{names[lhs]})"
    return wide[bf16 if bf16 in (lhs, rhs) else f16] if np.dtype(lhs).itemsize < 4 and lhs != np.int8 else None


@pytest.mark.parametrize(
    ("lhs", "rhs", "result"),
    [(t, t, f32) for t in (f32, f16, bf16, e4m3, e4m3_fnuz)]
    + [(e4m3, e5m2, f32), (e5m2_fnuz, e4m3_fnuz, f32), (np.float64,) * 3, (np.int8, np.int8, np.int32)]
    + [(np.int8, np.int8, np.float64)],
)
@pytest.mark.parametrize(
    ("spec", "left", "right"),
    [
        ("ik,kj->ij", (64, 160), (160, 96)),
        ("bki,bjk->bij", (2, 77, 67), (2, 35, 77)),
        ("ki,jk->ij", (48, 80), (16, 48)),
    ],
)
def test_products(gpu, spec, left, right, lhs, rhs, result):
    a, b = whole(*left, dtype=lhs), whole(*right, dtype=rhs, seed=1)
    (of_a, of_b), out = spec.split("->")[0].split(","), spec.split("->")[1]
    pairs = lambda letters: tuple(tuple(side.index(letter) for letter in letters) for side in (of_a, of_b))
    numbers = pairs("k"), pairs(out[:-2])
    actual = gpu(lambda a, b: lax.dot_general(a, b, numbers, preferred_element_type=result), a, b)
    np.testing.assert_array_equal(actual, np.einsum(spec, a.astype(result), b.astype(result)))
    pattern = instruction_for(lhs, rhs, gpu.target)
    assert re.search(pattern, gpu.ir()) if pattern else not re.search(r"\.mma\.|\.mfma\.", gpu.ir())


def test_a_large_product_takes_its_epilogue(gpu):
    x, w, bias = whole(2048, 32, dtype=bf16), whole(32, 1024, dtype=bf16), whole(1024)
    actual = gpu(lambda x, w, b: jax.nn.relu(jnp.dot(x, w, preferred_element_type=f32) + b).astype(bf16), x, w, bias)
    np.testing.assert_array_equal(actual, np.maximum(x.astype(f32) @ w.astype(f32) + bias, 0).astype(bf16))
    assert gpu.temp_bytes() == 0


def test_a_deep_product_is_shared_among_blocks(gpu):
    a, b = whole(2, 6, 700, 20), whole(700, 2, 24, 6)
    actual = gpu(lambda a, b: lax.dot_general(a, b, (((1, 2), (3, 0)), ((0,), (1,)))), a, b)
    np.testing.assert_array_equal(actual, np.einsum("bkli,lbjk->bij", a, b))
    assert "dot f32[4,2,20,24]" in gpu.plan()


def test_convolution(gpu):
    x, w = whole(2, 12, 11, 8, dtype=f16), whole(3, 3, 8, 24, dtype=f16)
    layout = ("NHWC", "HWIO", "NHWC")
    actual = gpu(lambda x, w: lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=layout), x, w)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]), (3, 3), (1, 2))
    np.testing.assert_array_equal(actual, np.einsum("nhwcij,ijco->nhwo", windows, w))


def softmax(scores):
    exponentials = np.exp(scores - scores.max(-1, keepdims=True))
    return exponentials / exponentials.sum(-1, keepdims=True)


@pytest.mark.parametrize("dtype", [f16, bf16, e4m3, e4m3_fnuz])
@pytest.mark.parametrize(("length", "width"), [(130, 32), (256, 128), (77, 24)])
def test_attention_stores_no_scores(gpu, dtype, length, width):
    def attention(q, k, v):
        scores = jnp.einsum("hqd,hkd->hqk", q, k, preferred_element_type=f32) / 8
        weights = (jax.nn.softmax(jnp.where(jnp.tri(length, dtype=bool), scores, -jnp.inf)) * 200).astype(dtype)
        return jnp.einsum("hqk,hkd->hqd", weights, v, preferred_element_type=f32)

    q, k, v = (normal(2, length, width, dtype=dtype, seed=seed) for seed in range(3))
    actual = gpu(attention, q, k, v)
    scores = np.where(np.tri(length, dtype=bool), q.astype(np.float64) @ k.astype(np.float64).mT / 8, -np.inf)
    expected = (softmax(scores) * 200).astype(dtype).astype(np.float64) @ v.astype(np.float64)
    # A weight on the edge between two values may round the other way.
    assert np.median(abs(actual - expected)) < 1e-3
    assert abs(actual - expected).max() < 200 * float(ml_dtypes.finfo(dtype).eps)
    assert gpu.temp_bytes() < scores.size
    assert re.search(instruction_for(dtype, dtype, gpu.target), gpu.ir())


@pytest.mark.parametrize(("shape", "dtype"), [((2, 384, 16), f32), ((601, 40), f32), ((1, 400, 72), np.float64)])
def test_attention_and_its_gradient(gpu, shape, dtype):
    def both(q, k, v, g):
        result, pull_back = jax.vjp(lambda q, k, v: jax.nn.softmax(q @ k.mT / 4) @ v, q, k, v)
        return result, *pull_back(g)

    q, k, v, g = (normal(*shape, dtype=dtype, seed=seed) for seed in range(4))
    p = softmax(q.astype(np.float64) @ k.mT / 4)
    ds = p * (g @ v.mT - (g @ v.mT * p).sum(-1, keepdims=True)) / 4
    for actual, expected in zip(gpu(both, q, k, v, g), (p @ v, ds @ k, ds.mT @ q, p.mT @ g), strict=True):
        np.testing.assert_allclose(actual, expected, atol=5e-5)
    assert not re.search(rf"{shape[-2]},{shape[-2]}\].* in memory", gpu.plan())
    assert gpu.plan().count("sweep") >= 4
