"""One beam at many drives, spread over every visible device."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, ArrayLike, Float, PyTree
from tqdm import tqdm

from fusjax.acoustics.beam import Beam
from fusjax.acoustics.march import march
from fusjax.acoustics.media import Medium
from fusjax.acoustics.plan import Plan
from fusjax.acoustics.sources import Source
from fusjax.programs import kept_jit

Reduce = Callable[[Beam], PyTree]
_DRIVES = PartitionSpec("drive")


def sweep(
    source: Source, medium: Medium, plan: Plan, pressures: Float[ArrayLike, " drive"], keep: Reduce
) -> Any:
    """`keep(beam)` for each drive pressure [Pa], stacked along a first axis as NumPy arrays.

    Each device marches one drive at a time and only what `keep` returns is stored, so neither
    memory nor compilation depends on the number of drives. Use `vmap` over `march` for gradients.
    """
    drives = np.atleast_1d(np.asarray(pressures, source.pressure.dtype))
    devices = jax.local_devices()[: len(drives)]
    mesh = Mesh(np.array(devices), ("drive",))
    rounds = np.pad(drives, (0, -len(drives) % len(devices)), mode="edge").reshape(-1, len(devices))
    shared = jax.device_put((source, medium, plan), NamedSharding(mesh, PartitionSpec()))

    def run(row: np.ndarray) -> PyTree:
        row_on_devices = jax.device_put(row, NamedSharding(mesh, _DRIVES))
        return jax.device_get(_round(shared, row_on_devices, keep, mesh))

    def results(pool: ThreadPoolExecutor) -> Iterator[PyTree]:
        yield run(rounds[0])
        yield from pool.map(run, rounds[1:])

    # A small march cannot fill a device, so after the round that compiles, two run at once.
    with ThreadPoolExecutor(2) as pool:
        name = f"Marching with {plan.harmonics} harmonics"
        done = tqdm(results(pool), name, len(rounds), leave=False, disable=None)
        return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(drives)], *done)


@kept_jit
def _round(shared: tuple[Source, Medium, Plan], row: Array, keep: Reduce, mesh: Mesh) -> PyTree:
    def one(shared: tuple[Source, Medium, Plan], drive: Array) -> PyTree:
        source, medium, plan = shared
        kept = keep(march(source.driven(drive[0]), medium, plan))
        return jax.tree.map(lambda part: part[None], kept)

    specs = (PartitionSpec(), _DRIVES)
    return jax.shard_map(one, mesh=mesh, in_specs=specs, out_specs=_DRIVES, check_vma=False)(
        shared, row
    )
