"""Traced programs, kept between processes in the folder that `FUSJAX_TRACES` names.

JAX's own cache skips compiling, but finds its entries by tracing, which takes a fifth of a short
command. A kept program cannot see a change in code from outside this package, so only the `fusjax`
command sets that variable.
"""

import contextlib
import functools
import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import jax.export

from fusjax.io.files import replacing


@functools.cache
def _circumstances() -> str:
    """Whatever decides a program, other than its arguments."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    options = sorted(item for item in os.environ.items() if item[0].startswith("JAX_"))
    digest = hashlib.sha256(b"".join(sources)).hexdigest()
    return repr((digest, jax.__version__, eqx.__version__, jax.default_backend(), options))


def _key(function: Callable[..., Any], leaves: list[Any], tree: Any) -> str:
    kinds = [jax.typeof(leaf) if eqx.is_array(leaf) else leaf for leaf in leaves]
    text = re.sub(r" at 0x\w+", "", repr((_circumstances(), function, tree, kinds)))
    return hashlib.sha256(text.encode()).hexdigest()


def kept_jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """`eqx.filter_jit`, for a function that returns arrays in plain lists, tuples and dicts."""
    plain, loaded = eqx.filter_jit(function), {}

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        if not (folder := os.environ.get("FUSJAX_TRACES")):
            return plain(*arguments)
        leaves, tree = jax.tree.flatten(arguments)
        arrays, rest = eqx.partition(leaves, eqx.is_array)
        file = Path(folder, _key(function, leaves, tree))
        if file not in loaded:
            flat = jax.jit(lambda arrays: function(*tree.unflatten(eqx.combine(arrays, rest))))
            if os.access(file, os.R_OK):
                content = bytearray(file.read_bytes())
            else:
                content = jax.export.export(flat)(arrays).serialize()
                with contextlib.suppress(OSError), replacing(file) as draft:
                    draft.write_bytes(content)
            loaded[file] = jax.jit(jax.export.deserialize(content).call)
        return loaded[file](arrays)

    return call
