"""Least-squares fits of g2 = 1 + β G(rate × lag) for a tabulated shape G, with their noise.

G falls to 1/e where u = rate × lag is 1. In that variable the correlated noise of every curve is
the same few matrices, so an error bar costs one quadratic form and no factorisation.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import ArrayLike

from fusjax.dcs.noise import g2_statistics
from fusjax.programs import kept_jit

LOG_U = np.linspace(-12, 8, 4001)
_STEP = 1 / 64  # Of u, in the correlator that stands in for the real one in the noise matrices.
_NODES = np.unique(np.round(np.linspace(1, 768**0.5, 64) ** 2)).astype(np.int32)
_RIPPLES = np.arange(5, 11)  # Half cycles across ten decay times.


class Shape(NamedTuple):
    """G and dG/d(log u) at `LOG_U`, and the noise at `_NODES` by power of β and of 1/counts."""

    table: ArrayLike
    noise: ArrayLike


class Decay(NamedTuple):
    """Fits, with a last axis of log rate, β and log γ, or of ripples in the residual."""

    values: Any
    white: Any
    mixed: Any
    speckle: Any
    settled: Any

    def variance(self, exposure: Any) -> Any:
        """Of `values`, for an `exposure` in pixels times the lags' unit of time."""
        return self.white + self.mixed / exposure**0.5 + self.speckle / exposure


class _Solution(NamedTuple):
    log_rate: Array
    beta: Array
    influence: Array  # How much each lag's value moves log rate and β.
    fitted: Array
    settled: Array


def tabulate(square: Callable[[np.ndarray], np.ndarray]) -> Shape:
    """Prepare fits of the shape G = `square(u)`, which is g1²."""
    values = square(np.exp(LOG_U))
    g1 = np.sqrt(np.maximum(square(np.maximum(np.arange(2048) * _STEP, 1e-9)), 0))

    def correlated(beta: float) -> np.ndarray:
        bright, dim = (
            1e9 * np.asarray(g2_statistics(g1, _NODES, beta=beta, counts=n, frames=1e9)[1], float)
            for n in (1e9, 1.0)
        )
        shot = np.diag(1 + beta * g1[_NODES] ** 2)
        return np.stack([bright * _STEP / beta**2, (dim - bright - shot) / beta])

    half, whole = correlated(0.5), correlated(1.0)  # Both are now linear in β.
    noise = np.stack([2 * half - whole, 2 * (whole - half)], axis=1)
    table = np.stack([values, np.gradient(values, LOG_U)], axis=1)
    return Shape(*(jax.device_put(np.float32(part)) for part in (table, noise)))


def _look_up(table: ArrayLike, log_u: Array) -> tuple[Array, Array]:
    place = jnp.clip((log_u - LOG_U[0]) / (LOG_U[1] - LOG_U[0]), 0, len(LOG_U) - 1)
    index = jnp.round(place).astype(int)
    value, slope = (
        jnp.asarray(table)[:, k].at[index].get(mode="promise_in_bounds") for k in (0, 1)
    )
    return value + slope * (place - index) * (LOG_U[1] - LOG_U[0]), slope


def _exponential(u: Array) -> tuple[Array, Array]:
    u = jnp.minimum(u, 30)
    return jnp.exp(-u), -u * jnp.exp(-u)


def _solve(
    y: Array,
    weight: Array,
    log_rate: Array,
    model: Callable[[Array], tuple[Array, Array]],
    steps: int,
) -> _Solution:
    """Gauss-Newton steps in log rate, with β linear; `model` gives G and its slope."""

    def step(log_rate: Array) -> _Solution:
        value, slope = model(log_rate)
        pairs = (value, value), (value, slope), (slope, slope), (value, y), (slope, y)
        vv, vs, ss, vy, sy = lax.reduce(
            [weight * a * b for a, b in pairs],
            [np.zeros((), y.dtype)] * 5,
            lambda left, right: [a + b for a, b in zip(left, right, strict=True)],
            (0,),
        )
        determinant = vv * ss - vs**2
        beta = (ss * vy - vs * sy) / determinant
        change = jnp.clip((vv * sy - vs * vy) / (determinant * jnp.abs(beta)), -1, 1)
        for_rate = weight * (vv * slope - vs * value) / (determinant * beta)
        for_beta = weight * (ss * value - vs * slope) / determinant
        influence, fitted = jnp.stack([for_rate, for_beta]), beta * (value + change * slope)
        return _Solution(log_rate + change, beta, influence, fitted, jnp.abs(change) < 0.02)

    return step(lax.fori_loop(1, steps, lambda _, x: step(x).log_rate, log_rate))


def _white_noise(residual: Array, valid: Array, expected: Array) -> Array:
    """The variance at each lag: `expected`, scaled to the second differences around it."""
    whole = valid[:-2] & valid[1:-1] & valid[2:]
    rough = jnp.where(whole, jnp.diff(residual, 2) ** 2 / 6 / expected[1:-1], 0)
    total, count = (
        lax.reduce_window(x, 0.0, lax.add, (33,), (1,), [(17, 17)]) for x in (rough, 1.0 * whole)
    )
    return expected * total / jnp.maximum(count, 1)


def _correlated_noise(functionals: Array, u: Array, noise: ArrayLike, beta: Array) -> Array:
    """The speckle and mixed terms in the variance of each of `functionals` (functional, lag)."""
    nodes = jnp.asarray(_NODES * _STEP, u.dtype)
    owners = np.searchsorted(_NODES[1:-1], np.arange(_NODES[-1]), "right")
    below = jnp.asarray(owners)[jnp.minimum(u / _STEP, len(owners) - 1).astype(int)]
    share = jnp.clip((u - nodes[below]) / jnp.diff(nodes)[below], 0, 1)[:, None]
    both = jnp.hstack([functionals.T * (1 - share), functionals.T * share])
    left, right = jnp.split(jax.ops.segment_sum(both, below, len(nodes), True), 2, axis=1)
    moved = left + jnp.roll(right, 1, axis=0)
    terms = jnp.einsum("if,abij,jf->abf", moved, noise, moved, precision="highest")
    return jnp.maximum(terms[:, 0] + beta * terms[:, 1], 0) * jnp.stack([beta**2, beta])[:, None]


class Lags(NamedTuple):
    """Each `lag` stands for `spacing` of the lag axis, and was measured in a bin of `width`."""

    lag: ArrayLike
    spacing: ArrayLike
    width: ArrayLike


@kept_jit
def fit_decays(
    excess: ArrayLike, lags: Lags, shape: Shape, last: ArrayLike, weighted: ArrayLike, ripples: bool
) -> tuple:
    """Fit curves of g2 − 1, NaN where unused, up to u = `last`; and exp(−γ lag) to all lags.

    Lags count alike in the first fit, unless `weighted`: then by the inverse of a typical variance.
    `ripples`, too fine for an error of the model, measure the noise where no exposure is known.
    Gives the fields of a `Decay`.
    """
    return tuple(jax.vmap(lambda one: _fit(one, lags, shape, last, weighted, ripples))(excess))


def _fit(
    excess: Array, lags: Lags, shape: Shape, last: ArrayLike, weighted: ArrayLike, ripples: bool
) -> Decay:
    lag, spacing, widths = map(jnp.asarray, lags)
    valid, log_lag = jnp.isfinite(excess), jnp.log(lag)
    y, weight = jnp.where(valid, excess, 0), jnp.where(valid, spacing, 0)

    def model(log_rate: Array) -> tuple[Array, Array]:
        return _look_up(shape.table, log_lag + log_rate)

    # The root of the spacing trusts neither the noisy first bins nor a drifting tail too much.
    trials = jnp.linspace(-log_lag[-1] - 2, -log_lag[0], 48)
    templates = model(trials[:, None])[0]
    match, norm = (
        jnp.matmul(t, jnp.sqrt(weight) * x, precision="highest")
        for t, x in ((templates, y), (templates**2, 1))
    )
    start = trials[jnp.argmax(match / jnp.sqrt(norm + 1e-12))]

    rough = _solve(y, jnp.sqrt(weight), start, model, 3).log_rate

    # The range is set once, by the whole curve: a fit that set its own range could run away.
    fading = jnp.clip(0.5 + 4 * (jnp.log(last) - log_lag - rough), 0, 1)
    trust = jnp.where(weighted, widths / (jnp.exp(log_lag + rough) + 0.1), 1)
    fit = _solve(y, valid * trust * jnp.maximum(fading, jnp.cumsum(valid) <= 5), rough, model, 5)
    gamma = _solve(y, weight, rough, lambda log_rate: _exponential(lag * jnp.exp(log_rate)), 6)

    u, residual = jnp.exp(log_lag + fit.log_rate), jnp.where(valid, y - fit.fitted, 0)
    if ripples:
        phase = jnp.pi * jnp.minimum(u / jnp.minimum(jnp.max(u * valid), 10), 1)
        window = jnp.sin(phase) ** 2 * (phase < jnp.pi) * weight * jnp.exp(fit.log_rate)
        functionals = jnp.cos(_RIPPLES[:, None] * phase) * window
        values = jnp.sum(functionals * residual, axis=1)
    else:
        functionals = jnp.vstack([fit.influence, gamma.influence[:1]])
        values = jnp.stack([fit.log_rate, fit.beta, gamma.log_rate])
    expected, inside = (1 + jnp.abs(fit.fitted)) / widths, valid & (u < 2)
    white = _white_noise(residual, valid, expected)
    shot = jnp.sqrt(jnp.sum(inside * white / expected) / inside.sum())
    speckle, mixed = _correlated_noise(functionals, u, shape.noise, fit.beta)
    return Decay(
        values,
        jnp.sum(functionals**2 * white, axis=1),
        mixed * shot,
        speckle / jnp.exp(fit.log_rate),
        jnp.stack([fit.settled, ripples or gamma.settled]) & (valid.sum() >= 8),
    )
