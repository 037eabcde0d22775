"""Gives Treadle the FFI handlers that are registered for the CPU: jaxlib's LAPACK, and users' own."""

import ctypes
import logging
from collections.abc import Mapping
from typing import Any

from jaxlib import _jax, lapack, xla_client

from treadle._capsule import address
from treadle._library import library

_STAGES = "instantiate", "prepare", "initialize", "execute"
_TYPED_FFI = 1  # The api_version of handlers that take a call frame.
_BUILT_INTO_JAXLIB = "xla_buffer_python_cpu_callback", "dce_sink"


def follow_registrations() -> None:
    """Takes every registration so far and to come. jaxlib has room for one listener, so ours tells XLA too."""
    xla_client.register_custom_type_handler("cpu", _on_type)
    xla_client.register_custom_call_handler("cpu", _on_handler)
    targets = xla_client.custom_call_targets("cpu")
    for name in _BUILT_INTO_JAXLIB:
        if name in targets:
            _add_handler(name, targets[name])


def _on_type(name: str, registration: Mapping[str, Any], /) -> None:
    _jax.register_custom_type(name, registration)  # Assigns the id.
    library.treadle_register_ffi_type(address(registration["type_id"]), address(registration.get("type_info")))


def _on_handler(name: str, fn: Any, platform: str, /, api_version: int = 0, traits: Any = 0) -> None:
    _jax.register_custom_call_target(name, fn, platform, api_version, traits)
    if api_version == _TYPED_FFI:
        _add_handler(name, fn)


def _add_handler(name: str | bytes, handler: Any) -> None:
    target = name.encode() if isinstance(name, str) else name
    stages = handler if isinstance(handler, Mapping) else {"execute": handler}
    bundle = (ctypes.c_void_p * len(_STAGES))(*(address(stages.get(stage)) for stage in _STAGES))
    library.treadle_register_ffi_handler(target, bundle, _prepare_lapack if target.startswith(b"lapack_") else None)


def _load_lapack() -> bool:
    """Lowering does this too, but a deserialized program is never lowered. It imports SciPy, so it waits until now."""
    try:
        lapack._lapack.initialize()  # type: ignore[attr-defined]
    except Exception:
        logging.getLogger(__name__).exception("jaxlib could not load LAPACK")
        return False
    return True


_prepare_lapack = ctypes.CFUNCTYPE(ctypes.c_bool)(_load_lapack)
