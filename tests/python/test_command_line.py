"""The `treadle` command: its flags, its notation for arrays, and its exit statuses."""

import ml_dtypes
import numpy as np
import pytest

DOUBLE = """
func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = stablehlo.add %x, %x : tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}
"""
DOUBLED = "result[0]: 2x3xf32=[[2, 4, 6], [8, 10, 12]]\n"
MATRIX = np.arange(1, 7, dtype=np.float32).reshape(2, 3)


def identity(*types):
    arguments = ", ".join(f"%x{i}: tensor<{type_}>" for i, type_ in enumerate(types))
    names = ", ".join(f"%x{i}" for i in range(len(types)))
    results = ", ".join(f"tensor<{type_}>" for type_ in types)
    return f"func.func @main({arguments}) -> ({results}) {{\n  return {names} : {results}\n}}"


def checking(check, actual, expected):
    return f"""func.func @test() {{
      %a = stablehlo.constant dense<{actual}> : tensor<2xf32>
      %b = stablehlo.constant dense<{expected}> : tensor<2xf32>
      {check}
      return
    }}"""


@pytest.mark.parametrize("value", ["2x3xf32=1,2,3,4,5,6", "2x3xf32=[1 2 3][4 5 6]", "2x3xf32=@raw.bin", "@a.npy"])
def test_ways_to_give_an_input(cli, value):
    cli.save("raw.bin", MATRIX.tobytes())
    np.save(cli.folder / "a.npy", MATRIX)
    assert cli("run", cli.save("p.mlir", DOUBLE), "--input", value) == DOUBLED


@pytest.mark.parametrize(
    "value",
    [
        "f64=0.1",
        "2xi1=[1, 0]",
        "2xi4=[-8, 7]",
        "ui64=18446744073709551615",
        "3xf8E4M3FNUZ=[240, -0.5, nan]",
        "2xcomplex<f32>=[(1,-2), (inf,0)]",
        "0x2xf32=[]",
    ],
)
def test_a_printed_result_is_a_valid_input(cli, value):
    program = cli.save("p.mlir", identity(value.split("=")[0]))
    assert cli("run", program, "--input", value) == f"result[0]: {value}\n"


def test_bare_numbers_splats_and_types_alone(cli):
    program = cli.save("p.mlir", identity("i64", "2xf16", "2xi32"))
    printed = cli("run", program, "--input=-7", "--input=2xf16=1.5", "--input=2xi32")
    assert printed.splitlines() == ["result[0]: i64=-7", "result[1]: 2xf16=[1.5, 1.5]", "result[2]: 2xi32=[0, 0]"]


@pytest.mark.parametrize("array", [np.asfortranarray(MATRIX), MATRIX.astype(">f4")], ids=["fortran", "big_endian"])
@pytest.mark.parametrize(("name", "save"), [("a.npy", np.save), ("a.npz", np.savez), ("a.npz", np.savez_compressed)])
def test_numpy_files(cli, array, name, save):
    save(cli.folder / name, array)
    assert cli("run", cli.save("p.mlir", DOUBLE), f"--input=@{name}") == DOUBLED


def test_types_that_numpy_saves_as_raw_bytes(cli):
    x = np.array([1.5, -3], ml_dtypes.bfloat16)
    (y,) = cli.evaluate(identity("2xbf16"), x)
    np.testing.assert_array_equal(y.view(x.dtype), x)


def test_appended_outputs_read_back_in_turn(cli):
    program = cli.save("p.mlir", identity("i32", "i32", "i32"))
    inputs = ["--input=1", "--input=2", "--input=3"]
    assert cli("run", program, *inputs, "--output=@a.npy", "--output", "", "--output=+a.npy") == ""
    printed = cli("run", program, "--input=@a.npy", "--input=+a.npy", "--input=@a.npy")
    assert [line[-1] for line in printed.splitlines()] == ["1", "3", "1"]


def test_random_inputs_are_standard_normal_and_repeat(cli):
    program = identity("10000xf32", "100xi32")
    floats, integers = cli.evaluate(program, results=2, flags=["--random-inputs"])
    assert abs(floats.mean()) < 0.05 and abs(floats.std() - 1) < 0.05
    assert set(integers) == {0, 1, 2, 3}
    np.testing.assert_array_equal(floats, cli.evaluate(program, flags=["--random-inputs"])[0])


def test_compare_fails_only_beyond_the_tolerance(cli):
    program = """func.func @main(%x: tensor<100000xf32>, %zero: tensor<f32>) -> tensor<f32> {
      %0 = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0]
        : (tensor<100000xf32>, tensor<f32>) -> tensor<f32>
      return %0 : tensor<f32>
    }"""
    command = ["run", cli.save("p.mlir", program), "--random-inputs", "--compare"]
    assert "agree" in cli(*command)
    assert "result[0] is not within 0" in cli(*command, "--tolerance=0", status=1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "give the next, of type f32[2,3], with --input"),
        (["--input=3x2xf32"], "argument 0 has type f32[2,3], but got f32[3,2]"),
        (["--input=2x3xf32=1,2"], "f32[2,3] needs 6 numbers, but got 2"),
        (["--input=2x3xfloat"], "'float' is not an element type"),
        (["--input=2x3xi8=300"], "'300' is not a value of type s8"),
        (["--input=@missing.npy"], "cannot read missing.npy: No such file"),
        (["--input=@p.mlir"], "not in NumPy's .npy or .npz format"),
        (["--input=@short.npy"], "cut short by 4 bytes"),
        (["--input=@text.npy"], "its dtype <U1 is not"),
        (["--random-inputs", "--output=a.npy"], "--output is 'a.npy'"),
        (["--random-inputs", "--output=@no/such/folder.npy"], "cannot write no/such/folder.npy"),
        (["--function=other"], "no function @other; its public functions are [main]"),
        (["--target=abacus"], "unknown target 'abacus'"),
        (["--threads=0"], "--threads is '0'"),
        (["--colour"], "--colour"),
    ],
)
def test_bad_arguments(cli, flags, message):
    np.save(cli.folder / "text.npy", np.array(["a"]))
    np.save(cli.folder / "short.npy", MATRIX)
    cli.save("short.npy", (cli.folder / "short.npy").read_bytes()[:-4])
    assert message in cli("run", cli.save("p.mlir", DOUBLE), *flags, status=2)


@pytest.mark.parametrize(("stage", "text"), [("graph", "add("), ("kernels", "add"), ("llvm", "fadd"), ("asm", "add")])
def test_compile_writes_each_stage(cli, stage, text):
    cli("compile", cli.save("p.mlir", DOUBLE), "--emit", stage, "-o", "out.txt")
    assert text in (cli.folder / "out.txt").read_text()


def test_a_failed_compile_leaves_the_output_alone(cli):
    cli("compile", cli.save("p.mlir", DOUBLE[:-9]), "--emit=graph", "-o", cli.save("out.txt", "old"), status=2)
    assert (cli.folder / "out.txt").read_text() == "old"


def test_an_output_behind_a_link_is_replaced_whole_and_keeps_its_permissions(cli):
    target, link = cli.folder / cli.save("private.txt", "old"), cli.folder / "link.txt"
    target.chmod(0o600)
    link.symlink_to(target.name)
    with target.open() as reader:
        cli("compile", cli.save("p.mlir", DOUBLE), "--emit=graph", "-o", link.name)
        assert reader.read() == "old"
    assert link.is_symlink()
    assert target.stat().st_mode & 0o777 == 0o600
    assert target.read_text() == cli("compile", "p.mlir", "--emit=graph", "-o", "/dev/stdout")


CUSTOM_CALL = "stablehlo.custom_call @check.{}(%a, %b) : (tensor<2xf32>, tensor<2xf32>) -> ()"


@pytest.mark.parametrize(
    ("check", "passing", "failing"),
    [
        ("check.expect_eq %a, %b : tensor<2xf32>", "1.0", "0x3F800001"),
        ("check.expect_almost_eq %a, %b : tensor<2xf32>", "1.00009", "1.00011"),
        ("check.expect_almost_eq %a, %b, tolerance = 0.5 : tensor<2xf32>", "1.4", "1.6"),
        (
            "check.expect_close %a, %b, max_ulp_difference = 1 : tensor<2xf32>, tensor<2xf32>",
            "0x3F7FFFFF",
            "0x3F7FFFFE",
        ),
        (CUSTOM_CALL.format("expect_almost_eq"), "1.0009", "1.0011"),
        (CUSTOM_CALL.format("expect_close"), "0x3F800003", "0x3F800004"),
    ],
)
def test_check_tolerances(cli, check, passing, failing):
    assert cli("test", cli.save("p.mlir", checking(check, "1.0", f"[1.0, {passing}]"))) == "1 passed, 0 failed\n"
    message = cli("test", cli.save("p.mlir", checking(check, "1.0", f"[1.0, {failing}]")), status=1)
    assert "p.mlir:4: check." in message and "1 of 2 elements of f32[2] differ, first at [1]" in message


def test_line_numbers_run_on_across_separators(cli):
    check = "check.expect_eq %a, %b : tensor<2xf32>"
    both = checking(check, "1.0", "1.0") + "\n// -----\n" + checking(check, "1.0", "2.0")
    assert "p.mlir:11:" in cli("test", cli.save("p.mlir", both), status=1)


def test_a_file_without_checks_is_an_error(cli):
    assert "has no check" in cli("test", cli.save("p.mlir", checking("", "1.0", "1.0")), status=2)


def test_a_bad_variable_is_named(cli, monkeypatch):
    monkeypatch.setenv("TREADLE_TARGET", "sm90")
    assert "TREADLE_TARGET: unknown target 'sm90'" in cli("run", cli.save("p.mlir", DOUBLE), status=2)


def test_a_bad_variable_leaves_help_and_version_working(cli, monkeypatch):
    monkeypatch.setenv("TREADLE_TARGET", "sm90")
    assert "explain" in cli("--help")
    assert "--target" in cli("test", "--help")
    assert cli("--version").startswith("treadle 0.")
    assert "sm_90" in cli("targets")


def test_help_and_version(cli):
    assert all(
        command in cli("--help") for command in ["run", "compile", "test", "bench", "explain", "reduce", "targets"]
    )
    assert cli("--version").startswith("treadle 0.")
    assert "no command given" in cli(status=2)
