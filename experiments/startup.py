"""What makes a command start quickly. This module imports nothing slow."""

import atexit
import gc
import os


def keep_compilations() -> None:
    """Keep compiled functions between runs, unless the user has set JAX's cache otherwise."""
    from platformdirs import user_cache_path

    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(user_cache_path("fusjax") / "jax"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def keep_traces() -> None:
    """Keep traced programs beside the compiled ones; see `fusjax.programs`."""
    if cache := os.environ["JAX_COMPILATION_CACHE_DIR"]:
        os.environ.setdefault("FUSJAX_TRACES", f"{cache}/traces")


def collect_seldom() -> None:
    """Collecting garbage during the imports and at exit would take a fifth of a short command."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
