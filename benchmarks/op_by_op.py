#!/usr/bin/env python3
"""Times 200 different jax.numpy calls from cold, on XLA and on Treadle. Nearly all of it is tracing and compiling."""

import argparse
import json
import os
import subprocess
import sys
import time

UNARY = "abs negative exp log1p sqrt sin cos tanh floor sign square isnan sum mean max argmax cumsum sort var ravel"
BINARY = "add subtract multiply divide maximum minimum power less equal arctan2 hypot logaddexp vdot outer allclose"
SHAPES = [(7,), (1000,), (16, 24), (33, 5), (4, 8, 12)]


def calls():
    """Forty functions at five shapes."""
    import jax.numpy as jnp
    import numpy as np

    functions = [getattr(jnp, name) for name in UNARY.split()]
    functions += [lambda x, name=name: getattr(jnp, name)(x, x) for name in BINARY.split()]
    functions += [
        lambda x: x[1::2],
        lambda x: x.at[0].set(1),
        lambda x: jnp.pad(x, 1),
        lambda x: jnp.concatenate([x, x]),
        lambda x: jnp.tensordot(x, x, (0, 0)),
    ]
    random = np.random.default_rng(0)
    arrays = [jnp.asarray(random.uniform(1, 2, shape).astype(np.float32)) for shape in SHAPES]
    return [(function, x) for x in arrays for function in functions]


def measure():
    import jax.monitoring

    compiles = []

    def listen(event, seconds, **_):
        if event.endswith("backend_compile_duration"):
            compiles.append(seconds)

    work = calls()
    jax.monitoring.register_event_duration_secs_listener(listen)
    start = time.perf_counter()
    for function, x in work:
        function(x).block_until_ready()
    total = time.perf_counter() - start
    print(json.dumps({"total": total, "compiling": sum(compiles), "median": sorted(compiles)[len(compiles) // 2]}))


def best_of(rounds, platform):
    command = [sys.executable, __file__, "--measure"]
    environment = os.environ | {"JAX_PLATFORMS": platform}
    runs = [json.loads(subprocess.check_output(command, env=environment)) for _ in range(rounds)]
    return min(runs, key=lambda run: run["total"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--measure", action="store_true", help="time only the back end that JAX_PLATFORMS selects")
    options = parser.parse_args()
    if options.measure:
        return measure()
    xla, treadle = (best_of(options.rounds, platform) for platform in ["cpu", "treadle"])
    print(f"{'':16}{'XLA ms':>10}{'Treadle ms':>12}{'ratio':>8}")
    for key, label in [("total", "all calls"), ("compiling", "all compiles"), ("median", "median compile")]:
        print(f"{label:16}{1e3 * xla[key]:10.1f}{1e3 * treadle[key]:12.1f}{xla[key] / treadle[key]:8.1f}")


if __name__ == "__main__":
    main()
