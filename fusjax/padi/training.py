"""Training an imager for a probe, on simulated or recorded curves."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray

from fusjax.dcs.buried import Grid, pool
from fusjax.io.probe import ProbeSettings
from fusjax.learn.training import train
from fusjax.padi.features import fit_features, match_recording
from fusjax.padi.imaging import apply_imager
from fusjax.padi.networks import COARSE_PIXELS, Imager, PaperImager, WhitenedImager
from fusjax.padi.scores import similarity, total_variation
from fusjax.padi.simulator import Labelled, Simulator, build_simulator, field_grid, simulate_set
from fusjax.padi.targets import FAST, Family, draw_target

Model = Literal["default", "paper"]

STEPS = {"default": 2400, "paper": 1000}
_BATCH, _PAPER_SET = 256, 1280
_BLANK_SHARE, _RECORDED_SHARE, _SIMILARITY_WEIGHT = 0.05, 0.25, 0.6
_MUON_RATE, _ADAM_RATE = 1.5e-2, 4e-3


class Training(NamedTuple):
    """A trained imager, and the loss at each step."""

    imager: Imager
    losses: Float[np.ndarray, " step"]


def train_imager(
    probe: ProbeSettings,
    *,
    targets: Family = "circles",
    model: Model = "default",
    steps: int | None = None,
    seed: int = 0,
    recorded: Labelled | None = None,
    checkpoints: str | Path | None = None,
) -> Training:
    """Train an imager for `probe` on one family of `targets`.

    The default model sees fresh simulated windows at every step. The paper's sees a fixed set of
    1,280. A `recorded` set replaces the paper's, or calibrates the default's simulator and fills a
    quarter of each batch.
    """
    simulator, rngs = build_simulator(probe), nnx.Rngs(seed)
    if recorded is not None:
        simulator = match_recording(simulator, recorded)

    def fit(
        imager: Imager, loss: Callable, batch: Callable, optimizer: Any, data: object
    ) -> Training:
        arguments = {"steps": count, "data": data, "seed": seed, "checkpoints": checkpoints}
        return Training(imager, train(imager, loss, batch, optimizer, **arguments))

    count = steps or STEPS[model]
    if model == "paper":
        paper = PaperImager(probe, targets, rngs)
        fit_features(paper, simulator)
        curves, rate = recorded or simulate_set(probe, targets, _PAPER_SET + 128, seed=seed)
        kept = len(rate) - max(2, len(rate) // 11)
        paper.mean[...], paper.scale[...] = curves[:kept].mean(0), curves[:kept].std(0).mean()
        data = Labelled(curves[:kept], rate[:kept])
        result = fit(paper, _paper_loss, _paper_batch, optax.adam(8e-4), data)
        paper.error[...] = np.sqrt(
            np.mean((apply_imager(paper, curves[kept:]).rate - rate[kept:]) ** 2, 0)
        )
        return result

    imager = WhitenedImager(probe, targets, rngs)
    imager.trust[...] = fit_features(imager, simulator)[: len(imager.trust[...])]
    grid, projected = (
        field_grid(probe).coarsened(COARSE_PIXELS),
        simulator.projected(imager.basis[...]),
    )
    if recorded is not None:
        maps = jax.vmap(lambda rate: pool(rate, grid.shape))(recorded.rate)
        recorded = Labelled(imager.project(recorded.curves), maps)

    def batch(data: tuple, key: PRNGKeyArray) -> Labelled:
        simulator, grid, recorded = data
        fresh, chosen, noise = jax.random.split(key, 3)
        if recorded is None:
            return fresh_batch(simulator, grid, targets, fresh, _BATCH)
        size = round(_RECORDED_SHARE * _BATCH)
        features, rate = _pick(recorded, chosen, size)
        # More noise keeps the network from learning a small set by heart.
        features = jax.vmap(simulator.disturb)(features, jax.random.split(noise, size))
        parts = (
            Labelled(features, rate),
            fresh_batch(simulator, grid, targets, fresh, _BATCH - size),
        )
        return jax.tree.map(lambda *part: jnp.concatenate(part), *parts)

    return fit(imager, image_loss, batch, optimizer(count), (projected, grid, recorded))


def optimizer(steps: int, pace: float = 1.0) -> optax.GradientTransformation:
    """Muon for the hidden matrices, which converges several times as fast here, and Adam elsewhere.

    The rates rise to `pace` times their usual peaks, and then fall to nothing.
    """

    def hidden(parameters: Any) -> Any:
        def choose(path: tuple, leaf: Array) -> Any:
            inner = leaf.ndim == 2 and re.search("hidden|widen", jax.tree_util.keystr(path))
            return optax.contrib.MuonDimensionNumbers(0, 1) if inner else None

        return jax.tree.map_with_path(choose, parameters)

    def rate(peak: float) -> optax.Schedule:
        return optax.warmup_cosine_decay_schedule(0, pace * peak, steps // 20, steps)

    return optax.contrib.muon(
        rate(_MUON_RATE),
        ns_steps=4,
        beta=0.9,
        adam_b2=0.99,
        adam_learning_rate=rate(_ADAM_RATE),
        muon_weight_dimension_numbers=hidden,
    )


@eqx.filter_jit
def fresh_batch(
    simulator: Simulator, grid: Grid, targets: Family, key: PRNGKeyArray, size: int
) -> Labelled:
    """New maps, a few of them blank, and one simulated window of each."""
    shapes, noise = jax.random.split(key, (2, size))
    rate = jax.vmap(lambda key: draw_target(targets, grid, key))(shapes)
    rate *= (np.arange(size) >= _BLANK_SHARE * size)[:, None, None]
    return Labelled(jax.vmap(simulator.measure)(rate, noise), rate)


def image_loss(imager: WhitenedImager, batch: Labelled) -> Float[Array, ""]:
    """Squared error and dissimilarity for the image, and a Gaussian likelihood for its error."""
    rate, std = imager.draw(batch.curves, imager.coarse)
    squared = (rate - batch.rate) ** 2
    likeness = similarity(rate, batch.rate, batch.rate.max(), window=4)
    # Weighting the likelihood by the deviation keeps blank pixels from ruling the shared layers.
    fixed, weight = jax.lax.stop_gradient((squared, std / FAST))
    surprise = jnp.mean(weight * (jnp.log(std / FAST) + fixed / (2 * std**2)))
    return (
        squared.mean() / batch.rate.var(0).mean() + _SIMILARITY_WEIGHT * (1 - likeness) + surprise
    )


def _paper_loss(imager: PaperImager, batch: Labelled) -> Float[Array, ""]:
    """Equations 1 to 3 of the paper, per pixel."""
    image = imager.draw(batch.curves, training=True)
    misfit = jnp.sum((image - batch.rate / FAST) ** 2) / 2
    return (misfit + 0.02 * jnp.abs(image).sum() + 0.1 * total_variation(image)) / image.size


def _paper_batch(data: Labelled, key: PRNGKeyArray) -> Labelled:
    return _pick(data, key, min(_BATCH, len(data.rate)))


def _pick(data: Labelled, key: PRNGKeyArray, size: int) -> Labelled:
    chosen = jax.random.choice(key, len(data.rate), (size,), replace=size > len(data.rate))
    return Labelled(data.curves[chosen], data.rate[chosen])
