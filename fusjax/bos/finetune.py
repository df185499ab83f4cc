"""Adapt the default estimator to a rig, from photographs with no known answer.

The network reads a mean square, which cannot be rendered without phases and harmonics. Those come
from the field fit, which also finds the pupil. That field is then rescaled, point by point, to the
network's readings and rendered, and the miss against the photographs trains the network.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Complex, Float, PRNGKeyArray
from threadpoolctl import threadpool_limits

from fusjax.bos.dots import Dots
from fusjax.bos.field.describe import trusted_fit
from fusjax.bos.field.slices import cut_slices, predict, pupil_average, ray_shifts, smear
from fusjax.bos.field.smears import BINS
from fusjax.bos.field.solve import Fit
from fusjax.bos.field.window import SEEN, Unfit
from fusjax.bos.maps import make_map
from fusjax.bos.network import SmearNetwork, rig_context
from fusjax.bos.optics import Rig, dot_response
from fusjax.errors import InputError
from fusjax.learn.training import train

HELD_FIXED = {
    "beam_to_screen": "the photographs show only its product with pressure",
    "piezo_optic and refractive_index": "they too only scale pressure",
    "frequency and sound_speed": "with the scale unknown, so is the wavelength",
    "pixel_pitch, water_path and distance_to_tank": "they set a scale, and no length is in view",
    "focal_length": "only its ratio to the f-number shows, as the pupil",
}
"""What photographs cannot determine, and why. These keep the values in the rig."""
_DOTS, _BATCH = 320, 6
_ANCHOR = 0.3


@dataclass(frozen=True)
class Tuning:
    """A fine-tuned model, and what the photographs showed.

    `untrained` has the new pupil and the old weights. `pupil` is over the rig's stated one;
    `dot` and `blur` are in periods. The misfits are the mean
    squared miss over the noise, in slices that were not trained on, before and after the weights
    moved. The new weights are kept only if they lower it.
    """

    model: SmearNetwork
    untrained: SmearNetwork
    pupil: float
    dot: float
    blur: float
    misfit_before: float
    misfit_after: float
    weights_kept: bool


class _Slice(NamedTuple):
    """A strip across the beam: its dots, the fitted field there, and what was photographed."""

    on: Complex[Array, "dot kx kz"]
    off: Complex[Array, "dot kx kz"]
    noise: Float[Array, " dot"]
    first: Float[Array, "4 dot"]
    spreading: Float[Array, "across dot"]
    seen: Float[Array, " across"]
    faint: Float[Array, ""]
    shifts: Float[Array, "2 across instant"]
    sampling: Float[Array, "bin across"]
    features: Float[Array, "part feature"]
    modes: Float[Array, " across"]
    target: Float[Array, "bin feature"]


@threadpool_limits.wrap(limits=1)
def finetune(
    model: SmearNetwork,
    measurements: Sequence[Dots],
    rig: Rig,
    *,
    steps: int = 80,
    learning_rate: float = 1.5e-4,
    seed: int = 0,
) -> Tuning:
    """Fine-tune a copy of `model` on photographs of beams in one rig, each with a focus in view."""
    if not isinstance(model, SmearNetwork):
        raise InputError("only the default kind of estimator can be fine-tuned; name such a model")
    rig, model = jax.device_get(rig), nnx.clone(model)
    fits = [_fit(model, dots, rig, number) for number, dots in enumerate(measurements, start=1)]
    precision = [1 / np.linalg.inv(fit.solution.precision)[-1, -1] for fit in fits]
    log_pupil = np.average([fit.solution.log_pupil for fit in fits], weights=precision)
    model.log_pupil.set_value(jnp.float32(log_pupil))

    strips = [_slices(model, *pair) for pair in zip(measurements, fits, strict=True)]
    data = jax.tree.map(lambda *parts: np.concatenate(parts), *strips)
    held = np.arange(len(data.on)) % 4 == 1
    training, check = (jax.tree.map(lambda a, rows=rows: a[rows], data) for rows in (~held, held))
    tuned = nnx.clone(model)
    optimizer = optax.adam(optax.cosine_decay_schedule(learning_rate, steps))
    train(tuned, _loss, _draw, optimizer, steps=steps, data=(training, rig), seed=seed)
    before, after = (float(_misfit(one, check, rig)) for one in (model, tuned))
    best = tuned if after < before else model
    dot, blur = np.mean([(fit.smears.dot, fit.smears.blur) for fit in fits], axis=0).tolist()
    pupil = float(np.exp(best.log_pupil.get_value()))
    return Tuning(best, model, pupil, dot, blur, before, after, best is tuned)


def _fit(model: SmearNetwork, dots: Dots, rig: Rig, number: int) -> Fit:
    try:
        return trusted_fit(dots, rig, make_map(dots, rig, model), pupil_spread=0.5)[0]
    except Unfit as reason:
        raise InputError(
            f"set {number} of the photographs cannot tune a model: {reason}. Use photographs of "
            "one strong, travelling beam with its focus in view"
        ) from None


def _slices(model: SmearNetwork, dots: Dots, fit: Fit) -> _Slice:
    """Every slice of a fit, stacked. A slice with too many dots keeps a random `_DOTS` of them."""
    smears, solution = fit.smears, fit.solution
    window, rig = smears.window, smears.rig
    slices = cut_slices(smears, solution.expansion)
    quick = predict(slices, fit.features, smears.pupil_modes, solution.unknowns)
    target = (smears.measured - smears.render(solution.spectrum, solution.log_pupil)) @ fit.features
    target = fit.weight[:, None] * (target + np.asarray(quick))

    # What a perfect network would read from the fitted field, in periods².
    square = np.sum(np.abs(solution.spectrum @ window.waves[:, SEEN]) ** 2, axis=0).T / 2
    square = np.pad(square, [(0, 0), (0, square.shape[1])], "symmetric") * rig.sensitivity**2
    across, along = (
        2 * np.pi * np.fft.fftfreq(n, d) for n, d in zip(square.shape, window.spacing, strict=True)
    )
    pupil = rig.pupil * np.exp(solution.log_pupil)
    response = dot_response(np.hypot(across[:, None], along), window.wavenumber, pupil)
    seen = np.fft.ifft2(np.fft.fft2(square) * np.asarray(response)).real[:, : len(along) // 2]
    seen = smears.nodes @ seen.ravel()

    readable = ~model.read(dots, rig).smeared[smears.rows]
    order = np.random.default_rng(0).permutation(len(seen))
    members = [order[(readable & (smears.slice == i))[order]][:_DOTS] for i in range(BINS[0])]
    chosen = np.array([np.pad(one, (0, _DOTS - len(one))) for one in members])
    real = np.arange(_DOTS) < np.array([len(one) for one in members])[:, None]
    rows = smears.rows[chosen]
    distance = (
        window.across[SEEN, None] - window.local(dots.position[rows] * rig.cell)[:, None, :, 0]
    )
    spreading = real[:, None] * np.exp(
        -((distance / max(rig.cell / dots.shifts**0.5, 2 * window.spacing[0])) ** 2) / 2
    )
    spreading /= spreading.sum(axis=-1, keepdims=True) + 0.01
    spectra: Any = dots.on[rows], dots.off[dots.region[rows]], dots.noise[rows]
    same = partial(np.repeat, repeats=BINS[0], axis=0)
    parts: dict[str, Any] = {
        "first": np.asarray(nnx.jit(_read)(model, rig, *spectra)).swapaxes(0, 1),
        "spreading": spreading,
        "seen": np.einsum("sxd,sd->sx", spreading, seen[chosen]),
        "faint": same(0.005 * seen.max()),
        "shifts": jax.jit(jax.vmap(ray_shifts, (0, None)))(slices, solution.unknowns),
        "sampling": fit.weight.reshape(*BINS, 1) * np.asarray(slices.sampling),
        "features": same(fit.features[None]),
        "modes": same(smears.pupil_modes[None]),
        "target": target.reshape(*BINS, -1),
    }
    return _Slice(*spectra, **parts)


def _read(model: SmearNetwork, rig: Rig, on: Array, off: Array, noise: Array) -> Array:
    """The mean square, the logs of its two errors, and the log-odds of being smeared."""
    found = model(on, off, noise, rig_context(rig.with_pupil(model.log_pupil[...])))
    errors = jnp.log(found.noise), jnp.log(found.systematic)
    return jnp.stack([found.mean_square, *errors, found.smeared])


def _errors(model: SmearNetwork, slices: _Slice, rig: Rig) -> tuple[Array, Array]:
    """The rendered readings' misfit, and how far the outputs have moved from the first ones."""

    def misfit(one: _Slice, readings: Array) -> Array:
        gain = (one.spreading @ readings + one.faint) / (one.seen.clip(0) + one.faint)
        nodes = smear(one.shifts * jnp.sqrt(gain.clip(0.01))[:, None], one.features)
        rendered = one.sampling @ pupil_average(model.log_pupil[...], one.modes) @ nodes
        return jnp.mean((rendered - one.target) ** 2)

    with jax.default_matmul_precision("highest"):
        found = _read(model, rig, slices.on, slices.off, slices.noise).swapaxes(0, 1)
        misfits = jax.vmap(misfit)(slices, found[:, 0])
    change = found - slices.first
    drift = (change[:, 0] / jnp.exp(slices.first[:, 1])) ** 2 / 10 + jnp.mean(change[:, 1:] ** 2, 1)
    return misfits.mean(), drift.mean()


@nnx.jit
def _misfit(model: SmearNetwork, slices: _Slice, rig: Rig) -> Array:
    return _errors(model, slices, rig)[0]


def _loss(model: SmearNetwork, batch: tuple[_Slice, Rig]) -> Array:
    misfit, drift = _errors(model, *batch)
    return misfit + _ANCHOR * drift


def _draw(data: tuple[_Slice, Rig], key: PRNGKeyArray) -> tuple[_Slice, Rig]:
    slices, rig = data
    rows = jax.random.choice(key, len(slices.on), (_BATCH,), replace=False)
    return jax.tree.map(lambda part: part[rows], slices), rig
