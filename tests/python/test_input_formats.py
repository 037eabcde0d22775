"""Every format that the importer reads. JAX writes the programs, and XLA gives the expected values."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jaxlib.mlir.dialects import stablehlo

PROGRAMS = Path(__file__).parents[1] / "data/programs"

# Prints a file for each format of `workout`, and XLA's results.
EXPORT = """
import sys, jax, numpy as np, pathlib
sys.path.insert(0, {tests!r})
from test_input_formats import ARGUMENTS, formats, workout
folder = pathlib.Path({folder!r})
lowered = jax.jit(workout).lower(*ARGUMENTS)
for name, content in formats(lowered).items():
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
np.savez(folder / "expected.npz", *lowered.compile()(*ARGUMENTS))
"""
ARGUMENTS = np.random.default_rng(0).normal(size=(4, 6)).astype(np.float32), np.array([2, 0, 3], np.int32)


def workout(x, i):
    """Uses most families of ops, and every kind of attribute."""
    pooled = lambda x: lax.reduce_window(x, -np.inf, lax.max, (2, 2), (1, 2), "SAME")
    return (
        lax.conv_general_dilated(x[None, None], x[None, None, :2, :3], (1, 2), "SAME", rhs_dilation=(2, 1)),
        jnp.einsum("ab,cb->ca", x, x * np.arange(6, dtype=np.float32)),
        lax.pad(x, np.float32(1), ((1, -1, 2), (0, 0, 0)))[::2, ::-1],
        x[i].at[i % 3, 1].add(1),
        lax.dynamic_update_slice(x, lax.dynamic_slice(x, (i[0], i[1]), (2, 2)), (i[1], i[2])),
        jnp.argsort(x, axis=0).astype(np.int32) + jnp.argmax(x).astype(np.int32),
        lax.top_k(x, 2)[1],
        pooled(x),
        jax.grad(lambda x: pooled(x).sum())(x),
        lax.scan(lambda total, row: (jnp.tanh(total + row), total), x[0], x)[1],
        lax.switch(i[0], [jnp.sin, jnp.negative, jax.scipy.special.erf], x),
        jnp.fft.rfft(x) * np.complex64(1 - 2j),
        jnp.where(np.arange(6) % 4 == 0, lax.reduce_precision(x, 5, 2), jnp.clip(x, -0.5, 0.5)),
        lax.rng_bit_generator(jnp.tile(i[:2], 2).astype(np.uint32), (5,), np.uint32)[1],
        jnp.linalg.solve(x[:, :4] + 4 * jnp.eye(4, dtype=np.float32), x),
    )


def formats(lowered):
    module = lowered.compiler_ir()
    return {
        "pretty": lowered.as_text(debug_info=True),
        "generic": module.operation.get_asm(print_generic_op_form=True),
        "exported": jax.export.export(jax.jit(workout))(*ARGUMENTS).mlir_module_serialized,
        "hlo": lowered.as_text("hlo", debug_info=True),
        "optimised_hlo": lowered.compile().as_text(),
    }


@pytest.mark.parametrize("name", ["pretty", "generic", "exported", "hlo", "optimised_hlo"])
def test_formats_agree_with_xla(cli, python, tmp_path_factory, name):
    folder = tmp_path_factory.getbasetemp()
    if not (folder / "expected.npz").exists():
        python(EXPORT.format(tests=str(Path(__file__).parent), folder=str(folder)), JAX_PLATFORMS="cpu")
    expected = list(np.load(folder / "expected.npz").values())
    results = cli.evaluate((folder / name).read_bytes(), *ARGUMENTS, results=len(expected))
    for result, wanted in zip(results, expected):
        np.testing.assert_allclose(result, wanted, rtol=1e-5, atol=1e-5, strict=True)


@pytest.mark.parametrize("version", ["0.9.0", "1.0.0", "1.5.0", "1.10.0"])
def test_older_bytecode(cli, version):
    x, i = ARGUMENTS
    mask = np.arange(18).reshape(3, 6) % 4 == 0
    text = jax.jit(lambda x, i: jnp.where(mask, jnp.exp(x[i]), x[:3] @ x.T @ x)).lower(x, i).as_text()
    (result,) = cli.evaluate(stablehlo.serialize_portable_artifact_str(text, version), x, i)
    np.testing.assert_allclose(result, np.where(mask, np.exp(x[i]), x[:3] @ x.T @ x), rtol=1e-5)


FLOAT8 = [
    f"float8_{kind}" for kind in ("e3m4", "e4m3", "e4m3fn", "e4m3fnuz", "e4m3b11fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")
]


def test_powers_of_two_and_fused_multiply_add(cli):
    program = """
    func.func @main(%x: tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>, tensor<3xf32>) {
      %power = stablehlo.exp2 %x : tensor<3xf32>
      %back = stablehlo.log2 %power : tensor<3xf32>
      %square = stablehlo.multiply %x, %x : tensor<3xf32>
      %minus = stablehlo.negate %square : tensor<3xf32>
      %error = stablehlo.fma %x, %x, %minus : tensor<3xf32>
      return %power, %back, %error : tensor<3xf32>, tensor<3xf32>, tensor<3xf32>
    }"""
    x = np.array([-100, 13, 1 + 2**-20], np.float32)
    for target in ["cpu", "interpreter"]:
        power, back, error = cli.evaluate(program, x, results=3, flags=("--target", target))
        np.testing.assert_array_equal(power[:2], [2.0**-100, 2**13])
        np.testing.assert_array_equal(back[:2], x[:2])
        np.testing.assert_array_equal(error, [0, 0, 2.0**-40])


def test_base_two_in_f64_and_complex_numbers(cli):
    program = """
    func.func @main(%x: tensor<2000xf64>, %z: tensor<3xcomplex<f32>>) -> (tensor<2000xf64>, tensor<3xcomplex<f32>>) {
      %logarithm = stablehlo.log2 %x : tensor<2000xf64>
      %power = stablehlo.exp2 %z : tensor<3xcomplex<f32>>
      return %logarithm, %power : tensor<2000xf64>, tensor<3xcomplex<f32>>
    }"""
    exponents, z = np.arange(-1000, 1000), np.array([1 + 2j, -30 - 0.5j, 3], np.complex64)
    for target in ["cpu", "interpreter"]:
        logarithm, power = cli.evaluate(program, np.ldexp(1.0, exponents), z, results=2, flags=("--target", target))
        np.testing.assert_array_equal(logarithm, exponents)
        np.testing.assert_allclose(power, np.exp2(z.astype(complex)), rtol=1e-6)


def test_what_the_newest_jax_lowers_to_those():
    x = np.array([0.5, 3, 40], np.float32)
    np.testing.assert_allclose(jax.jit(lambda x: jnp.log2(jnp.exp2(x)))(x), x, rtol=1e-6)
    assert abs(jax.random.normal(jax.random.key(0), (10_000,), np.float32).std() - 1) < 0.05


@pytest.mark.skipif(not hasattr(jnp, "float8_e5m3fnu"), reason="this JAX has no type newer than StableHLO 1.17")
def test_a_type_from_a_later_stablehlo_is_refused():
    with pytest.raises(jax.errors.JaxRuntimeError, match="f8E5M3FNU"):
        jax.jit(lambda x: x[::-1])(np.ones(3).astype(jnp.float8_e5m3fnu))


@pytest.mark.parametrize("dtype", ["bool", "uint4", "float4_e2m1fn", "bfloat16", "complex64", *FLOAT8])
def test_shardings_on_one_device(dtype):
    mesh = jax.sharding.Mesh(jax.devices()[:1], ["x"])
    spec = jax.sharding.PartitionSpec("x")
    gather = jax.shard_map(lambda x: lax.all_gather(x, "x"), mesh=mesh, in_specs=spec, out_specs=spec)
    x = np.array([1, 2, 4]).astype(jnp.dtype(dtype))
    result = jax.jit(lambda x: gather(lax.with_sharding_constraint(x, jax.NamedSharding(mesh, spec))))(x)
    np.testing.assert_array_equal(result, x[None])


def test_damaged_bytecode_is_refused(cli):
    text = jax.jit(jnp.cumsum).lower(ARGUMENTS[1]).as_text()
    whole = stablehlo.serialize_portable_artifact_str(text, "1.0.0")
    for length in range(5, len(whole), 41):
        assert "is damaged" in cli("compile", cli.save("p", whole[:length]), "--emit=graph", status=2)
    # `test` goes on after a bad file, and refuses a sound one for having no checks.
    changed = [cli.save(f"{at}", whole[:at] + bytes([whole[at] ^ 0xA8]) + whole[at + 1 :]) for at in range(len(whole))]
    assert cli("test", *changed, status=2).count("treadle: ") >= len(changed)


@pytest.mark.parametrize("flags", [["--target=interpreter"], [], ["--no-strict"]], ids=str)
def test_expansions(cli, flags):
    programs = PROGRAMS / "expansions.mlir"
    assert cli("test", programs, *flags) == f"{programs.read_text().count('func.func @')} passed, 0 failed\n"


@pytest.mark.parametrize("program", (PROGRAMS / "invalid.mlir").read_text().split("// -----"), ids=lambda _: "")
def test_invalid_programs_name_the_line_and_the_cause(cli, program):
    before, message = re.match(r"(.*)// error: (.*?)\n", program, re.DOTALL).groups()
    line = before.count("\n") + 2
    printed = cli("compile", cli.save("p.mlir", program), "--emit=graph", status=2)
    assert printed.startswith(f"treadle: p.mlir:{line}: ") and message in printed


@pytest.mark.parametrize("dialect", ["stablehlo", "hlo"])
def test_errors_name_the_innermost_line_of_python(cli, dialect):
    def inner(x):
        return jax.ffi.ffi_call("nobody_handles_this", x)(x)

    text = jax.jit(lambda x: inner(x) + 1).lower(ARGUMENTS[0]).as_text(dialect, debug_info=True)
    printed = cli("run", cli.save("p", text), "--random-inputs", status=2)
    assert f"{Path(__file__).name}:{inner.__code__.co_firstlineno + 1}: " in printed


def test_limits(cli):
    def refusal(program):
        return cli("compile", cli.save("p", program), "--emit=graph", status=2)

    def calls(depth, times):
        caller = lambda i: f"func.func @f{i}() {{\n" + f"call @f{i + 1}() : () -> ()\n" * times + "return\n}\n"
        return "".join(map(caller, range(depth))).replace("@f0", "@main") + f"func.func @f{depth}() {{ return }}"

    assert "nested more than" in refusal("module attributes {a = " + "[" * 100_000)
    assert "nested more than" in refusal("ENTRY e {\n x = " + "(" * 100_000)
    assert "nested more than" in refusal(calls(10_000, 1))
    assert "with its calls inlined" in refusal(calls(64, 2))
    assert "rank 100" in refusal(f"func.func @main(%x: tensor<{'1x' * 100}f32>) {{ return }}")


def test_aliases_cannot_get_around_the_limits(cli):
    def refusal(first, following, count, arguments="", attributes=""):
        """`following` makes an alias of the one before it."""
        sign = "!" if first.startswith("tuple") else "#"
        aliases = [f"{sign}a{i + 1} = " + following.replace("_", f"{sign}a{i}") for i in range(count)]
        main = f"func.func @main({arguments}) {{ stablehlo.custom_call @f() {{{attributes}}} : () -> ()\n return }}"
        program = "\n".join([f"{sign}a0 = {first}", *aliases, main])
        return cli("compile", cli.save("p", program), "--emit=graph", status=2)

    assert "parts" in refusal("[]", "[_, _]", 64, attributes="has_side_effect = #a64")
    assert "parts" in refusal("{}", "{a = _, b = _}", 64, attributes="backend_config = #a64")
    # Each link of these chains is known by the time that the next is read.
    links = range(0, 2000, 100)
    assert "nested more" in refusal("[]", "[_]", 2000, attributes=", ".join(f"a{i:04} = #a{i}" for i in links))
    assert "nested more" in refusal("tuple<>", "tuple<_>", 2000, arguments=", ".join(f"%x{i}: !a{i}" for i in links))


SAVED_FORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "byte_order_mark": lambda text: text.encode("utf-8-sig"),
    "utf16": lambda text: text.encode("utf-16"),
    "fence": lambda text: f"# Bug\nThis module (see below) fails:\n\n```mlir\n{text}\n```\n\nThanks! :)\n",
    "log": lambda text: f"W0101 cpu.cc:7] no GPU [found\nI0101 dump.cc:12] {text}\nI0101 done: {{'steps': 1}}\n",
}


@pytest.mark.parametrize("dialect", ["stablehlo", "hlo"])
@pytest.mark.parametrize("form", SAVED_FORMS)
def test_files_as_people_save_them(cli, dialect, form):
    saved = SAVED_FORMS[form](jax.jit(jnp.cumsum).lower(ARGUMENTS[1]).as_text(dialect))
    content = saved if isinstance(saved, bytes) else saved.encode()
    assert cli("run", "-", "--input=3xi32=1,2,3", stdin=content) == "result[0]: 3xi32=[1, 3, 6]\n"


def test_constants_held_as_resources_or_elided(cli):
    program = """func.func @main() -> (tensor<2xi16>, tensor<1000xf32>) {
      %0 = stablehlo.constant dense_resource<weights> : tensor<2xi16>
      %1 = stablehlo.constant dense_resource<__elided__> : tensor<1000xf32>
      return %0, %1 : tensor<2xi16>, tensor<1000xf32>
    }
    {-# dialect_resources: { builtin: { weights: "0x020000000100FFFF" } } #-}"""
    held, elided = cli.evaluate(program, results=2, flags=["--random-inputs"])
    assert held.tolist() == [1, -1] and abs(elided.std() - 1) < 0.1


def test_rng_is_fresh_in_every_iteration(cli):
    draw = lambda carry, _: (carry, lax.rng_uniform(np.float32(2), np.float32(4), (1000,)))
    (rows,) = cli.evaluate(jax.jit(lambda: lax.scan(draw, None, length=2)[1]).lower().as_text())
    assert rows.min() >= 2 and rows.max() < 4 and abs(rows.mean() - 3) < 0.05
    assert abs(np.corrcoef(rows)[0, 1]) < 0.1


def polymorphic(x):
    rows = x.shape[0]
    return (
        jnp.concatenate([x, jnp.ones((rows // 2, x.shape[1]), x.dtype)]).reshape(-1)[1:] / rows,
        jnp.cumsum(jnp.pad(x, ((rows, 1), (0, 0))), axis=0),
        lax.fori_loop(0, 3, lambda i, y: y + lax.dynamic_slice_in_dim(jnp.tile(x, (2, 1)), i, rows), x),
        lax.top_k(x.T, rows - 1)[0],
        x[jnp.arange(2)[::-1]],
        jnp.linalg.cholesky(x @ x.T + jnp.eye(rows, dtype=x.dtype)),
    )


@pytest.fixture(scope="module")
def exported():
    shape = jax.export.symbolic_shape("n, 2*m", constraints=["n >= 2"])
    return jax.export.export(jax.jit(polymorphic))(jax.ShapeDtypeStruct(shape, np.float64))


@pytest.mark.parametrize("shape", [(2, 2), (5, 4)])
def test_dynamic_shapes_are_specialised(cli, exported, shape):
    x = np.random.default_rng(1).normal(size=shape)
    expected = jax.jit(polymorphic)(x)
    for results in cli.evaluate(exported.mlir_module_serialized, x, results=len(expected)), jax.jit(exported.call)(x):
        for result, wanted in zip(results, expected):
            np.testing.assert_allclose(result, wanted, rtol=1e-12, atol=1e-12, strict=True)


def test_dynamic_shapes_need_inputs_that_fit(cli, exported):
    command = ["run", cli.save("p", exported.mlir_module_serialized), "--random-inputs"]
    assert "argument 0 has the dynamic type f64[?,?]" in cli(*command, status=2)
    assert "Division had remainder 1 when computing the value of 'm'" in cli(*command, "--input=4x3xf64", status=2)
