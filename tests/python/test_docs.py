"""The commands and Python examples in the docs run, and their links lead somewhere."""

import importlib.util
import os
import pathlib
import re
import shutil
import subprocess
import sys

import jax
import numpy as np
import pytest

import treadle

ROOT = pathlib.Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# These build, install or measure for minutes, or need a cluster. Only what they name is checked here; CI's own steps,
# test_embedding.py and test_mpi.py do what they do.
NOT_RUN = re.compile(r"\b(make|cmake|pip|mpirun|mpicxx|export)\b|benchmarks/|embedding/from_c")
# What the files here must make some commands say.
REFUSALS = {"treadle reduce": "must exit 0 on the whole program", "treadle-run": "libcuda"}

CHECK = """
func.func @main() {
  %x = stablehlo.constant dense<2> : tensor<i32>
  check.expect_eq_const %x, dense<2> : tensor<i32>
  return
}"""
PRELUDE = """
import jax, jax.numpy as jnp, treadle
weights, x, f = jnp.ones((2, 3), "float32"), jnp.ones(3, "float32"), jnp.tanh
"""


def blocks(language):
    found = [
        (page.stem, block) for page in PAGES for block in re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text())
    ]
    return [pytest.param(block, id=name) for name, block in found]


@pytest.fixture
def folder(tmp_path):
    """Has the files that the docs speak of."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "checks").mkdir()
    (tmp_path / "checks" / "two.mlir").write_text(CHECK)
    (tmp_path / "script.py").write_text("import jax; print(jax.numpy.arange(3.0).sum())")
    for name in ["model", "big"]:
        shutil.copy(ROOT / "examples" / "embedding" / "layer.mlir", tmp_path / f"{name}.mlir")
    np.save(tmp_path / "weights.npy", np.ones(3, np.float32))
    np.savez(tmp_path / "inputs.npz", np.ones((2, 3), np.float32), np.ones(3, np.float32))

    rows = jax.NamedSharding(jax.make_mesh((4,), "x"), jax.P("x"))
    (tmp_path / "sharded.mlir").write_text(jax.jit(abs).lower(jax.device_put(np.ones(8), rows)).as_text())
    anything = jax.ShapeDtypeStruct(jax.export.symbolic_shape("32, n, 128"), np.float32)
    exported = jax.export.export(jax.jit(abs), platforms=["cpu"])(anything)
    (tmp_path / "exported.mlirbc").write_bytes(exported.mlir_module_serialized)
    return tmp_path


def run(command, folder):
    environment = {name: value for name, value in os.environ.items() if name != "JAX_NUM_CPU_DEVICES"}
    environment["PATH"] = os.pathsep.join(
        [str(treadle.COMMAND_PATH.parent), os.path.dirname(sys.executable), os.environ["PATH"]]
    )
    environment["PYTHONPATH"] = str(pathlib.Path(treadle.__file__).parents[1])
    return subprocess.run(command, shell=True, cwd=folder, env=environment, capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize("block", blocks("sh"))
def test_commands(block, folder):
    for line in block.splitlines():
        for target in re.findall(r"\bmake ([a-z-]+)", line):
            assert re.search(rf"(?m)^{target}:", (ROOT / "Makefile").read_text())
        for path in re.findall(r"\b(?:benchmarks|examples|scripts|src)/[\w./]+", line):
            assert (ROOT / path).exists()
        if NOT_RUN.search(line.split("#")[0]):
            continue
        done = run(line, folder)
        refusal = next((words for start, words in REFUSALS.items() if line.startswith(start)), None)
        assert done.returncode == 0 or (done.returncode == 2 and refusal and refusal in done.stderr), (
            line,
            done.stderr,
        )


@pytest.mark.parametrize("block", blocks("python"))
def test_python_examples(block, folder):
    if "triton" in block:
        if not importlib.util.find_spec("triton"):
            pytest.skip("needs Triton; see make test-triton")
        block = "import triton, triton.language as tl\n" + block
    (folder / "example.py").write_text(PRELUDE + block)
    done = run("python example.py", folder)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        text = (page.parent / path if path else page).read_text()
        headings = [
            re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", text)
        ]
        assert not anchor or anchor in headings, (path, anchor)


def test_the_chart_shows_the_current_figures():
    drawn = subprocess.run([sys.executable, ROOT / "benchmarks" / "chart.py"], capture_output=True, text=True)
    assert drawn.stdout == (ROOT / "docs" / "speed.svg").read_text()
