"""The paper's baseline: inverting the forward model under L1 and total-variation penalties."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import xarray as xr
from jaxtyping import Array

from fusjax.arrays import in_chunks
from fusjax.io.probe import ProbeSettings
from fusjax.padi.features import whitening_basis
from fusjax.padi.imaging import excess_curves, image_dataset
from fusjax.padi.networks import COARSE_PIXELS
from fusjax.padi.scores import total_variation
from fusjax.padi.simulator import (
    CHUNK,
    Simulator,
    build_simulator,
    expected_curves,
    field_grid,
    measure_curves,
)
from fusjax.padi.targets import FAST, draw_targets


def invert(
    probe: ProbeSettings,
    curves: xr.Dataset,
    *,
    sparsity: float = 0.1,
    smoothness: float = 0.5,
    iterations: int = 200,
) -> xr.Dataset:
    """Images of `curves` without training, by projected descent through the nonlinear model.

    Minimises χ²/2 + `sparsity` × L1 + `smoothness` × TV over non-negative maps, which are in units
    of 10 kHz on about 768 pixels. The rig must match `probe`, β included.
    """
    simulator, grid = build_simulator(probe), field_grid(probe).coarsened(COARSE_PIXELS)
    rate = draw_targets("circles", 2048, grid=grid)
    basis = whitening_basis(simulator, rate[:128])
    simulator = simulator.projected(basis)
    # The misfit allows for the rig's tolerances as well as for noise.
    scatter = measure_curves(simulator, rate, 0) - expected_curves(simulator, rate)
    whiten = np.linalg.inv(np.linalg.cholesky(np.cov(scatter.reshape(len(rate), -1).T)))
    features = np.einsum("cfl,wcl->wcf", basis, excess_curves(probe, curves))
    model, shapes = (simulator, whiten, sparsity, smoothness), (grid.shape, probe.field.shape)
    solve = functools.partial(_solve, model, shapes=shapes, iterations=iterations)
    return image_dataset(probe, in_chunks(solve, features, size=CHUNK), curves.time)


@functools.partial(jax.jit, static_argnames=("shapes", "iterations"))
def _solve(
    model: tuple[Simulator, Array, float, float], features: Array, *, shapes: tuple, iterations: int
) -> Array:
    simulator, whiten, sparsity, smoothness = model
    optimizer = optax.adam(optax.cosine_decay_schedule(0.05, iterations), b2=0.95)

    def cost(images: Array) -> Array:
        residual = jax.vmap(simulator.expected)(FAST * images) - features
        framed = jnp.pad(images, ((0, 0), (1, 1), (1, 1)))
        misfit = jnp.matmul(residual.reshape(len(images), -1), whiten.T, precision="highest")
        return (
            (misfit**2).sum() / 2 + sparsity * images.sum() + smoothness * total_variation(framed)
        )

    def step(_: int, carry: tuple) -> tuple:
        images, state = carry
        change, state = optimizer.update(jax.grad(cost)(images), state)
        return jnp.maximum(images + change, 0), state

    start = jnp.zeros((len(features), *shapes[0]))
    images = jax.lax.fori_loop(0, iterations, step, (start, optimizer.init(start)))[0]
    return FAST * jax.image.resize(images, (len(features), *shapes[1]), "linear")
