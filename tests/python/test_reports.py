"""`explain`, `bench` and their Python forms: figures, the page and the trace."""

import functools
import html.parser
import json
import os
import shutil
import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import NamedSharding, PartitionSpec

import treadle

X = np.random.default_rng(0).standard_normal((200, 200))
HOSTILE = "<img src=x onerror=alert(1)>'&"
NAMED_PROGRAM = f"""
module @"{HOSTILE}" {{
  func.func @main(%x: tensor<300x300xf32>) -> tensor<300x300xf32> {{
    %y = stablehlo.multiply %x, %x : tensor<300x300xf32> loc("\\22></td>{HOSTILE}.py":7:1)
    return %y : tensor<300x300xf32>
  }}
}}"""


def relax(x):
    return lax.fori_loop(0, 5, lambda _, y: jnp.tanh(y @ x), x).sum(0)


class Page(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.sections = [], set(), {"": ""}
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}
        if tag == "section":
            self.sections[dict(attributes)["id"]] = ""

    def handle_data(self, data):
        self.sections[list(self.sections)[-1]] += data


def test_explain_runs_nothing_and_takes_shapes():
    report = treadle.explain(relax, jax.ShapeDtypeStruct((50_000, 50_000), np.float32))
    assert (report["kernels_in_loops"], report["argument_bytes"]) == (2, 10**10)
    assert "run_seconds" not in report.data
    assert "5 trips" in str(report)
    assert list(report["compile_seconds"]) == ["import", "rewrite", "plan", "lower", "codegen"]
    assert max(step["live_bytes"] for step in report["steps"]) == 2 * 10**10


def test_profile_times_each_kernel(tmp_path):
    report = treadle.profile(relax, X)
    outermost = [step["seconds"] for step in report["steps"] if step["depth"] == 0]
    assert sum(outermost) == pytest.approx(report["run_seconds"])
    assert "test_reports.py" in str(report)

    report.save_trace(tmp_path / "trace.json")
    events = [event for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"] if event["ph"] == "X"]
    assert [event["cat"] for event in events] == ["contraction", "nest"] * 5 + ["while", "nest"]
    loop = events[-2]
    assert all(loop["ts"] <= e["ts"] and e["ts"] + e["dur"] <= loop["ts"] + loop["dur"] + 1e-6 for e in events[:10])

    report.save_html(tmp_path / "report.html")
    page = Page((tmp_path / "report.html").read_text())
    assert list(page.sections)[1:] == ["kernels", "roofline", "memory", "communication", "stages", "stored"]
    assert page.tags.count("circle") == 3
    assert not {"src", "href"} & page.attributes


def test_saving_follows_a_link(tmp_path):
    (tmp_path / "link.html").symlink_to("report.html")
    report = treadle.explain(jnp.sin, X)
    report.save_html(tmp_path / "link.html")
    assert (tmp_path / "report.html").read_text() == report.html


def test_saving_over_a_file_keeps_its_permissions(tmp_path):
    path = tmp_path / "report.html"
    path.touch(mode=0o600)
    report = treadle.explain(jnp.sin, X)
    report.save_html(path)
    assert path.read_text() == report.html
    assert path.stat().st_mode & 0o777 == 0o600


def test_profile_keeps_donated_and_static_arguments_and_callbacks():
    @functools.partial(jax.jit, static_argnums=0, static_argnames="power", donate_argnums=1)
    def step(mode, x, scale, *, power):
        return jax.pure_callback(getattr(np, mode), x, x**power * scale)

    x = jnp.asarray(X)
    assert "call" in str(treadle.profile(step, "sin", x, 2.0, power=3))
    np.testing.assert_array_equal(x, X)


def test_communication_is_reported():
    x = jax.device_put(X, NamedSharding(jax.make_mesh((4,), "x", (jax.sharding.AxisType.Auto,)), PartitionSpec("x")))
    report = treadle.profile(lambda x: x.sum(0), x)
    assert report["collectives"]["all_reduce"] == 1
    assert report["run_seconds"] > 0
    assert "all_reduce of f64[200]" in Page(report.html).sections["communication"]


def test_another_back_end_is_refused(python):
    script = "import treadle, numpy; treadle.explain(abs, numpy.ones(3))"
    assert "set JAX_PLATFORMS=treadle" in python(script, fails=True, JAX_PLATFORMS="cpu")


def test_names_stay_text(cli):
    cli("bench", cli.save("program.mlir", NAMED_PROGRAM), "--html", "report.html", "--trace", "trace.json")
    page = Page((cli.folder / "report.html").read_text())
    assert "img" not in page.tags
    assert all(HOSTILE in page.sections[name] for name in ["", "kernels", "roofline", "stored"])
    assert HOSTILE in json.loads((cli.folder / "trace.json").read_text())["traceEvents"][1]["args"]["source"]


@pytest.mark.parametrize("flags", [["--no-run"], ["--target", "gfx950"]])
def test_a_program_that_does_not_run_still_has_a_page(cli, flags):
    cli("explain", cli.save("program.mlir", NAMED_PROGRAM), "--html", "report.html", *flags)
    page = Page((cli.folder / "report.html").read_text())
    assert "not run" in page.sections[""]
    assert "multiply f32[300,300]" in page.sections["kernels"]


@pytest.mark.skipif(not os.environ.get("TREADLE_LARGE_TESTS"), reason="needs Chromium; see make test-large")
def test_the_page_in_a_browser(cli):
    cli("explain", cli.save("program.mlir", NAMED_PROGRAM), "--html", "report.html")
    browser = [shutil.which("chromium"), "--headless", "--no-sandbox", "--disable-background-networking"]
    browser += [f"--user-data-dir={cli.folder}/browser", "--enable-logging=stderr", "--dump-dom"]
    done = subprocess.run(
        [*browser, (cli.folder / "report.html").as_uri()], capture_output=True, text=True, timeout=120
    )
    page = Page(done.stdout)
    assert (page.tags.count("svg"), page.tags.count("circle"), page.tags.count("img")) == (2, 1, 0)
    assert HOSTILE in page.sections["kernels"]
    assert "CONSOLE" not in done.stderr  # Where a blocked request or a bad SVG path would show.
