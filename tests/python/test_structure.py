"""What makes programs fast, asserted by counts: kernels, copies and temporary bytes. Each case also checks values."""

import json
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

KIB = 1024


def normal(*shape, dtype=np.float64, seed=0):
    return np.random.default_rng((seed, *shape)).standard_normal(shape).astype(dtype)


@pytest.fixture
def plan(cli):
    """The explanation of a function, once it has been seen to agree with the interpreter."""

    def explain(function, *arguments, **options):
        program = cli.save("program.mlir", jax.jit(function, **options).lower(*arguments).as_text())
        np.savez(cli.folder / "inputs.npz", *jax.tree.leaves(arguments))
        cli("run", program, "--input", "@inputs.npz", "--compare")
        report = json.loads(cli("explain", program, "--json"))
        return report | {"ir": cli("compile", program, "--emit", "kernels"), "text": cli("explain", program)}

    return explain


def innermost_loops(ir):
    """The ops of each loop that has no loop inside it."""
    lines = [(len(line) - len(line.lstrip()), line.split("= ")[-1].split()[0]) for line in ir.splitlines() if line]
    for start, (depth, op) in enumerate(lines):
        end = next((i for i in range(start + 1, len(lines)) if lines[i][0] <= depth), len(lines))
        ops = [op for _, op in lines[start + 1 : end]]
        if op == "loop" and "loop" not in ops:
            yield ops


def test_elementwise_and_movement_ops_are_one_kernel(plan):
    report = plan(lambda x, y: jnp.tanh(x.T[::-1] + jnp.pad(y, 1).reshape(20, 30) * 2), normal(30, 20), normal(28, 18))
    assert (report["kernels"], report["temp_bytes"], report["copies"]) == (1, 0, 0)


def test_several_results_share_a_pass(plan):
    report = plan(
        lambda x, y: (x + y, x * y, jnp.exp(x - y), jnp.sum(y * y, 1)), normal(50, 40), normal(50, 40, seed=1)
    )
    assert (report["kernels"], report["temp_bytes"]) == (1, 0)


def test_equal_kernels_compile_once(plan):
    def steps(w, h):
        for t in range(1, 30):
            h = jnp.tanh(w @ h + 0.1 * t)
        return h

    report = plan(steps, normal(16, 16), normal(16))
    assert report["kernels"] >= 29
    assert report["functions"] == 2


def test_a_long_chain_is_cut_into_kernels_of_bounded_size(plan):
    def chain(x):
        for t in range(400):
            x = x * (1 + 1e-4 * t) - jnp.abs(x) / 8
        return x

    report = plan(chain, normal(64))
    assert report["kernels"] > 1
    assert max(step["fused_ops"] for step in report["steps"]) < 900


def test_a_donated_argument_is_updated_in_place(plan):
    report = plan(lambda x, i: x.at[i].add(1), normal(1000, 40), np.int32(7), donate_argnums=0)
    assert report["copies"] == 0
    assert report["temp_bytes"] < KIB


def test_a_loop_over_small_arrays_is_straight_code(plan):
    def filter_(a, ys):
        def step(p, y):
            p = a @ p @ a.T + jnp.eye(3)
            return p - jnp.outer(p[0], p[0]) / (p[0, 0] + y * y), p[1, 1]

        return lax.scan(step, jnp.eye(3), ys)[1]

    report = plan(filter_, normal(3, 3) / 3, normal(5000))
    assert (report["kernels_in_loops"], report["copies"]) == (0, 0)
    assert all("call" not in ops for ops in innermost_loops(report["ir"]))


def test_invariants_are_hoisted(plan):
    report = plan(
        lambda w, x: lax.fori_loop(0, 1000, lambda _, x: x[::-1] / 2 + jnp.cumsum(jnp.tanh(w)), x),
        normal(500),
        normal(500),
    )
    assert report["kernels_in_loops"] == 1
    assert not any("cumulative" in str(step) for step in report["steps"] if step["depth"] > 0)


def history_gradient(rows):
    def loss(rows):
        body = lambda i, history: history.at[i].set(0.5 * history[i - 1] + rows[i])
        return jnp.sum(lax.fori_loop(1, len(rows), body, jnp.zeros_like(rows)) ** 2)

    return jax.grad(loss)(rows)


def read_then_shift(rows):
    def step(buffer, i):
        return lax.dynamic_update_slice(buffer, lax.dynamic_slice(buffer, (i + 1, 0), (2, 80)), (i, 0)), buffer[i]

    return lax.scan(step, rows, jnp.arange(50) * 3)


def ragged_under_vmap(rows):
    def one(count, row):
        return lax.while_loop(
            lambda s: s[0] < count, lambda s: (s[0] + 1, s[1].at[s[0]].mul(2).at[s[0] + 1].add(1)), (0, row)
        )[1]

    return jax.vmap(one)(jnp.arange(80) % 20, rows.T)


def update_in_a_branch(rows):
    def step(i, rows):
        return lax.cond(rows[i, 0] > 0, lambda r: r.at[i].mul(2), lambda r: r, rows)

    return lax.fori_loop(0, len(rows), step, rows)


@pytest.mark.parametrize("function", [history_gradient, read_then_shift, ragged_under_vmap, update_in_a_branch])
def test_a_step_costs_what_it_touches(plan, function):
    rows = normal(200, 80)
    report = plan(function, rows)
    assert report["copies_in_loops"] == 0
    assert max(step["bytes"] for step in report["steps"] if step["depth"] > 0) < rows.nbytes / 20


def test_scan_outputs_are_neither_cleared_nor_copied(plan):
    report = plan(lambda x: lax.scan(lambda c, _: (jnp.sin(c), c), x, length=300)[1], normal(200))
    assert report["kernels"] == report["kernels_in_loops"]
    assert report["temp_bytes"] < 8 * KIB


def test_an_interior_update_swaps_two_buffers(plan):
    def sweep(_, u):
        return u.at[1:-1, 1:-1].set((u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]) / 4)

    u = normal(100, 130)
    report = plan(lambda u: lax.fori_loop(0, 11, sweep, u), u)
    assert (report["kernels"], report["copies_in_loops"]) == (1, 0)
    assert report["temp_bytes"] < 1.1 * u.nbytes


@pytest.mark.parametrize(
    "neighbour",
    [
        lambda u: jnp.roll(u, 1, 1),
        lambda u: jnp.pad(u, ((0, 0), (2, 0)))[:, :-2],
        lambda u: jnp.concatenate([u[:, 1:], u[:, -1:]], 1),
    ],
)
def test_the_interior_of_a_stencil_has_no_branch_or_division(plan, neighbour):
    [interior] = innermost_loops(plan(lambda u: u + neighbour(u) + jnp.roll(u, 1, 0), normal(90, 301))["ir"])
    assert set(interior) <= {"get", "set", "read", "store", "add", "less_equal", "break"}
    assert interior.count("read") == 3


@pytest.mark.parametrize("edges", ["wrap", "repeat"])
def test_shifted_uses_of_a_costly_value_share_a_tile(plan, edges):
    def shift(a, n):
        if edges == "wrap":
            return jnp.roll(a, -n, 0)
        return jnp.concatenate([a[1:], a[-1:]] if n > 0 else [a[:1], a[:-1]])

    def smooth(u):
        for _ in range(2):
            flux = jnp.exp(-u * u)
            u = u + shift(flux, 1) - 2 * flux + shift(flux, -1)
        return u

    u = normal(301, 250)
    report = plan(smooth, u)
    assert (report["kernels"], report["temp_bytes"]) == (1, 0)
    assert 0 < report["scratch_bytes"] < u.nbytes / 4


def test_softmax_and_normalisation_are_one_pass(plan):
    def both(x):
        y = jax.nn.softmax(x)
        return (y - y.mean(-1, keepdims=True)) / y.std(-1, keepdims=True)

    report = plan(both, normal(4, 100, 300))
    assert (report["kernels"], report["temp_bytes"]) == (1, 0)


def test_all_pairs_sums_store_no_pairs_and_are_vectorised(plan):
    def gravity(x):
        d = x[None] - x[:, None]
        return jnp.sum(d / (jnp.sum(d * d, -1, keepdims=True) + 1) ** 1.5, 1)

    report = plan(gravity, normal(300, 3))
    assert (report["kernels"], report["temp_bytes"]) == (1, 0)
    assert re.search(r"300[a-z ]* by \d+ lanes", report["text"])


def test_argmax_fuses_with_its_producer(plan):
    report = plan(lambda a, b: jnp.argmax(a[:, None] * b + jnp.sin(b), 1), normal(300), normal(200))
    assert report["temp_bytes"] < 8 * KIB


def test_a_transpose_goes_in_squares(plan):
    assert "in blocks" in plan(lambda x: x.T + 1, normal(211, 157, dtype=np.float32))["text"]


def test_gathers_fuse_into_a_scatter(plan):
    source, target = np.random.default_rng(0).integers(0, 500, (2, 3000))
    report = plan(lambda x, s, t: jax.ops.segment_sum(jnp.abs(x[s] - x[t]), t, len(x)), normal(500, 32), source, target)
    assert report["temp_bytes"] <= 2.1 * source.nbytes


def test_a_costly_side_of_a_select_is_behind_a_branch(plan):
    ir = plan(lambda x: jnp.where(x > 2, jnp.exp(jnp.tanh(x) + jnp.log(x)), x), normal(1000))["ir"]
    branch = re.search(r"= any .*\n +if ", ir)
    assert branch
    assert "multiply" not in ir[: branch.start()]


def test_a_cumulative_sum_is_linear(plan):
    report = plan(lambda x: jnp.cumsum(x, 1), normal(3, 700))
    assert report["kernels"] == 1
    assert report["steps"][0]["flops"] == 2100


def test_work_is_ordered_to_keep_memory_low(plan):
    def sums(x):
        running = [jnp.cumsum(jnp.sin(k * x)) for k in range(1, 9)]
        return [r[::-1] @ r for r in running]

    x = normal(1000)
    assert plan(sums, x)["temp_bytes"] < 3 * x.nbytes


def test_threads_are_used_only_where_they_pay(plan):
    assert "on threads" not in plan(lambda x: x + 1, normal(2000))["text"]
    assert "on threads" in plan(lambda x: x + 1, normal(400_000))["text"]


def test_bench_times_each_kernel_with_its_source_line(cli):
    program = jax.jit(lambda x: jnp.tanh(x @ x)).lower(normal(64, 64)).as_text(debug_info=True)
    report = cli("bench", cli.save("program.mlir", program))
    assert re.search(r"^compile [\d.]+ ms\nrun [\d.]+ ms", report)
    assert re.search(r"contraction dot f64\[64,64\].*test_structure.py:\d+\n.*nest tanh", report)


@pytest.mark.parametrize(("heads", "length"), [(4, 512), (3, 601), (1, 1200)])
def test_attention_never_stores_its_scores(plan, heads, length):
    def attention(q, k, v):
        scores = jnp.where(jnp.tri(length, dtype=bool), jnp.einsum("hqd,hkd->hqk", q, k) / 4, -jnp.inf)
        return jnp.einsum("hqk,hkd->hqd", jax.nn.softmax(scores), v)

    report = plan(attention, *(normal(heads, length, 16, dtype=np.float32, seed=seed) for seed in range(3)))
    assert report["kernels"] <= 3  # Beside the tiles: the last unmasked column of each row, and the division.
    assert report["temp_bytes"] < 16 * heads * length


def test_a_sorted_segment_sum_is_shared_among_threads(plan):
    ids = np.arange(80_000, dtype=np.int32) // 2
    report = plan(lambda x, ids: jax.ops.segment_sum(x, ids, 40_000, indices_are_sorted=True), normal(80_000), ids)
    assert re.search(r"on threads.*\n +scatter", report["text"])


def newton(v):
    return lax.fori_loop(0, 300, lambda _, e: e - (e - 0.3 * jnp.sin(e) - v) / 2, v)


def collatz(v):
    step = lambda s: (jnp.where(s[0] % 2 == 0, s[0] // 2, 3 * s[0] + 1), s[1] + 1, jnp.maximum(s[0], s[2]))
    return lax.while_loop(lambda s: s[0] != 1, step, (jnp.abs(v * 99).astype(int) + 1, 0, 0))[1:]


@pytest.mark.parametrize("one", [newton, collatz, lambda v: lax.cond(v > 2, newton, jnp.negative, v)])
def test_a_loop_under_vmap_runs_inside_one_kernel(plan, one):
    report = plan(jax.vmap(jax.vmap(one)), normal(7, 143))
    assert (report["kernels"], report["kernels_in_loops"], report["temp_bytes"]) == (1, 0, 0)


def test_a_large_batch_of_loops_with_ends_of_their_own_is_one_kernel(plan):
    report = plan(jax.vmap(collatz), normal(70_000))
    assert (report["kernels"], report["kernels_in_loops"]) == (1, 0)


def lorenz(s):
    return s + jnp.array([10 * (s[1] - s[0]), s[0] * (28 - s[2]) - s[1], s[0] * s[1] - 8 / 3 * s[2]]) / 500


def orbit(s):
    return lax.fori_loop(0, 100, lambda _, s: lorenz(s), s)


def escape(s):
    return lax.while_loop(lambda s: s @ s < 30, lambda s: s * 1.1 + jnp.cross(s, jnp.arange(3.0)) / 9, s)


def random_walk(s):
    def step(_, state):
        key, draw = jax.random.split(state[1])
        return state[0][::-1] + jax.random.uniform(draw), key

    return lax.fori_loop(0, 20, step, (s, jax.random.key((s[0] * 1000).astype(np.uint32))))[0]


@pytest.mark.parametrize("one", [orbit, escape, random_walk])
@pytest.mark.parametrize("axis", [0, 1])
def test_an_ensemble_of_small_states_runs_inside_one_kernel(plan, one, axis):
    report = plan(jax.vmap(one, axis), np.moveaxis(np.abs(normal(300, 3)), 0, axis))
    assert report["kernels_in_loops"] == 0


def test_an_ensemble_that_keeps_its_trajectory_takes_one_pass_for_a_step(plan):
    trajectory = lambda s: lax.scan(lambda s, _: (lorenz(lorenz(lorenz(s))), s), s, length=30)[1]
    assert plan(jax.vmap(trajectory), normal(300, 3))["kernels_in_loops"] <= 2


def test_random_bits_from_wide_counters_fill_their_vectors(cli):
    program = jax.jit(lambda key: jax.random.bits(key, (300, 320), np.uint32)).lower(jax.random.PRNGKey(0)).as_text()
    assert "by 8 lanes" in cli("explain", cli.save("program.mlir", program), "--cpu", "x86-64-v3")


def test_a_loop_under_vmap_never_runs_on_padding(plan):
    # It would not end on a zero.
    halve = lambda n: lax.while_loop(lambda n: n % 2 == 0, lambda n: n // 2, n)
    assert plan(lambda n: jnp.pad(jax.vmap(halve)(n), 5), np.arange(1, 200))["kernels"] == 2


def test_a_long_loop_body_is_cut_into_functions_of_bounded_size(plan):
    def step(state, x):
        for i in range(1300):
            a, b = state[i % 7], state[(3 * i + 1) % 7]
            state[i % 7] = jnp.where(a > b, a * 0.75 + x, b - a / 4) if i % 50 else jnp.sin(a + b)
        return state, state[0]

    report = plan(lambda state, xs: lax.scan(step, state, xs), list(normal(7)), normal(3))
    lengths = [len(function.splitlines()) for function in report["ir"].split("\n\n")]
    assert max(lengths) < 3000 < sum(lengths) / 2


def test_the_rare_branches_of_math_functions_compile_once(plan):
    report = plan(lambda x: jnp.sin(x) + jnp.sin(x * 2.0**100) + jnp.cos(x * 2.0**70), normal(64))
    assert (report["kernels"], report["functions"]) == (1, 2)


def test_work_on_large_constants_alone_is_done_once(cli):
    table, x = np.arange(70_000, dtype=np.int32).reshape(140, 500) % 97, np.arange(500, dtype=np.int32)
    program = f"""func.func @main(%x: tensor<500xi32>) -> tensor<500xi32> {{
      %table = stablehlo.constant dense<"0x{table.tobytes().hex()}"> : tensor<140x500xi32>
      %zero = stablehlo.constant dense<0> : tensor<i32>
      %sums = stablehlo.reduce(%table init: %zero) applies stablehlo.add across dimensions = [0]
          : (tensor<140x500xi32>, tensor<i32>) -> tensor<500xi32>
      %result = stablehlo.multiply %x, %sums : tensor<500xi32>
      return %result : tensor<500xi32>
    }}"""
    np.testing.assert_array_equal(cli.evaluate(program, x, flags=[])[0], x * table.sum(0))
    assert "reduce" not in cli("compile", "program", "--emit", "graph")


@pytest.mark.parametrize("rows", [(5003,), (1001, 3)])
@pytest.mark.parametrize("shift", [0, 1, 617, 1000])
def test_far_sides_of_a_roll_by_a_variable_are_not_loaded_from_outside(plan, rows, shift):
    report = plan(lambda x, k: jnp.roll(x, k, 0) + jnp.roll(x[::-1], k, 0), normal(*rows), shift)
    assert report["kernels"] == 1
    assert re.search(r": s64 = select ", report["ir"])


def test_columns_that_are_picked_as_the_program_runs_take_one_load_each(plan):
    report = plan(lambda x, columns: x[:, columns], normal(3000, 11), np.arange(11) * 5 % 11)
    assert report["ir"].count("= read") < 60


def test_work_that_is_hoisted_does_not_make_rows_look_costly(plan):
    report = plan(
        lambda x, ks: lax.fori_loop(0, 6, lambda i, x: jnp.roll(x, ks[i], 0), x), normal(2700, 11), np.arange(6)
    )
    assert "unrolled" not in report["text"]
