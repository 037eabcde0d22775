"""JAX imports this module and calls `initialize` before it starts any back end."""

import jax


def initialize() -> None:
    """Registers Treadle if JAX_PLATFORMS asks for it. Merely being installed changes nothing."""
    platforms = (getattr(jax.config, "jax_platforms", None) or "").split(",")
    if "treadle" in platforms:
        from treadle import _jax_backend

        _jax_backend.register(stands_in_for_cpu="cpu" not in platforms)
