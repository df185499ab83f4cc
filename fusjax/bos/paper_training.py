"""Training the paper's reconstructor, on patches that are made as they are needed."""

from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy.linalg
from jaxtyping import Array, Complex, Float, PRNGKeyArray
from tqdm import tqdm

from fusjax.arrays import phasor
from fusjax.bos.optics import Projection, Rig
from fusjax.bos.paper import HARMONICS, SHAPE, PaperNetwork, coordinates, rms_by_level
from fusjax.bos.paper_beams import PaperBeams
from fusjax.bos.render import patch_spectrum, render_patches, shift_dots
from fusjax.learn.training import train

L1, L2 = 2e-5, 2e-4
BATCH = 1024


class PaperFit(NamedTuple):
    """Each step's loss, the share of the patches' energy that the SVD keeps, and the RMS error
    [Pa m] on held-out beams seen through the whole pupil, without noise."""

    losses: Float[np.ndarray, " step"]
    energy: float
    held_out_error: float


def smear_dots(
    displacement: Float[Array, "dot 2 instant"], psf: Complex[Array, "kx kz"]
) -> Complex[Array, "dot kx kz"]:
    """Spectra of the undisturbed dot `psf`, moved whole against each `displacement` [periods]."""
    x, z = _waves(displacement[:, 0]), _waves(displacement[:, 1])
    sums = jnp.einsum("dat,dbt->dab", x, z, precision="highest") / displacement.shape[-1]
    (cc, cs), (sc, ss) = (jnp.split(half, 2, axis=2) for half in jnp.split(sums, 2, axis=1))
    negative, positive = jax.lax.complex(cc + ss, cs - sc), jax.lax.complex(cc - ss, cs + sc)
    return psf * jnp.concatenate([negative[:, :0:-1], positive], axis=1)


def _waves(shift: Float[Array, "dot instant"]) -> Float[Array, "dot wave instant"]:
    """cos, then sin, of 2πk x `shift`."""
    return jnp.concatenate(phasor(shift[:, None] * np.arange(HARMONICS + 1)[:, None]), axis=1)


def stream_svd(
    displacement: Float[np.ndarray, "patch 2 instant"], psf: np.ndarray, components: int
) -> tuple[Float[np.ndarray, "component coordinate"], float]:
    """The leading right singular vectors of all the patches, and the share of energy they hold."""
    gram = np.zeros((2 * np.prod(SHAPE),) * 2)
    for start in tqdm(range(0, len(displacement), 2 * BATCH), "SVD", mininterval=1):
        index = np.arange(start, start + 2 * BATCH)
        block = displacement[index % len(displacement)]
        gram += np.asarray(_gram(block, psf, index < len(displacement)))
    wanted = (len(gram) - components, len(gram) - 1)
    values, vectors = scipy.linalg.eigh(gram, subset_by_index=wanted)
    return vectors.T[::-1], min(float(values.sum() / np.trace(gram)), 1.0)


@jax.jit
def _gram(displacement: Array, psf: Array, used: Array) -> Array:
    rows = coordinates(smear_dots(displacement, psf)) * used[:, None]
    return jnp.matmul(rows.T, rows, precision="highest")


def draw_patches(data: tuple[Array, ...], key: PRNGKeyArray) -> tuple[Array, Array]:
    """Random patches and their pressures. Beams turn up to `rotation` from either end of z."""
    displacement, pressure, psf, rotation = data
    choice, turn, reverse = jax.random.split(key, 3)
    rows = jax.random.randint(choice, (BATCH,), 0, len(pressure))
    angle = rotation * jax.random.uniform(turn, (BATCH, 1), minval=-1)
    angle += np.pi * jax.random.bernoulli(reverse, shape=(BATCH, 1))
    (x, z), cos, sin = jnp.moveaxis(displacement[rows], 1, 0), jnp.cos(angle), jnp.sin(angle)
    turned = jnp.stack([cos * x + sin * z, cos * z - sin * x], axis=1)
    return coordinates(smear_dots(turned, psf)), pressure[rows]


def paper_loss(model: PaperNetwork, batch: tuple[Array, Array]) -> Array:
    """The normalised pressure's mean squared error, L1 on the first weights and L2 on all."""
    rows, pressure = batch
    error = (model.predict(rows @ model.vectors[...].T) - pressure) / model.spread[...]
    kernels = [layer.kernel[...] for layer in model.layers]
    penalty = L1 * jnp.abs(kernels[0]).sum() + L2 * sum(jnp.sum(k**2) for k in kernels)
    return jnp.mean(error**2) + penalty


def train_paper(
    model: PaperNetwork,
    beams: PaperBeams,
    rig: Rig,
    psf: Complex[np.ndarray, "kx kz"],
    *,
    steps: int = 20 * 400,
    learning_rate: tuple[float, float] = (5e-5, 5e-5),
    rotation: float = np.pi / 6,
    seed: int = 0,
    checkpoints: str | Path | None = None,
) -> PaperFit:
    """Fit the SVD, the network and its error table in place. The defaults are the paper's.

    `psf` is from `measure_psf`. RMSProp's `learning_rate` goes geometrically from first to last.
    """
    model.describe(rig, psf, beams.pressure, rotation=rotation)
    vectors, energy = stream_svd(beams.displacement, psf, model.config["components"])
    model.vectors[...] = jnp.asarray(vectors, float)
    schedule = optax.exponential_decay(learning_rate[0], steps, learning_rate[1] / learning_rate[0])
    optimizer = optax.rmsprop(schedule, decay=0.9, eps=1e-7, eps_in_sqrt=False)
    data = (beams.displacement, beams.pressure, psf, np.float32(rotation))
    options = {"steps": steps, "data": data, "seed": seed, "checkpoints": checkpoints}
    losses = train(model, paper_loss, draw_patches, optimizer, **options)

    views = [jax.device_get(_view(beam, rig, psf)) for beam in tqdm(beams.held_out, "held out")]
    spectra, truth = (np.concatenate(parts) for parts in zip(*views, strict=True))
    found = model.pressures(spectra, psf[None], np.zeros(len(truth), int))
    errors = rms_by_level(found / beams.pressure.max(), found**2 - truth)
    model.errors[...] = jnp.asarray(errors, float)
    return PaperFit(losses, energy, float(np.sqrt(np.mean((found - np.sqrt(truth)) ** 2))))


@jax.jit
def _view(beam: Projection, rig: Rig, psf: Array) -> tuple[Array, Array]:
    """Spectra and true mean squares near a focus, with the optics that training leaves out."""
    beam = Projection(beam.harmonics[_middle(beam, 96, 48, 1)], spacing=beam.spacing)
    kept = _middle(beam, 56, 28, 2)
    point = {"dot": 0.01, "blur": 0.028, "size": 32, "instants": 48}
    on = patch_spectrum(render_patches(beam, rig, **point)[kept], HARMONICS)
    off = patch_spectrum(shift_dots(jnp.zeros((2, 1), complex), **point), HARMONICS)
    return (on / off * psf).reshape(-1, *SHAPE), beam.mean_square[kept].ravel()


def _middle(beam: Projection, rows: int, columns: int, step: int) -> tuple[slice, slice]:
    x, z = (max(n - m, 0) // 2 for n, m in zip(beam.harmonics.shape, (rows, columns), strict=False))
    return slice(x, x + rows), slice(z, z + columns, step)
