"""The networks that turn one window's g2 curves into an image."""

import math
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from fusjax.dcs.buried import pool
from fusjax.io.probe import ProbeSettings
from fusjax.io.settings import parse_settings
from fusjax.learn.store import load_model, save_model
from fusjax.padi.simulator import field_grid
from fusjax.padi.targets import FAST, Family

FEATURES, INPUTS = 5, 20
"""Numbers kept from each curve, and from all the curves of a window."""

COARSE_PIXELS = 768


class Imager(nnx.Module):
    """A network, with what it must know of its probe to read and vet curves of g2 − 1.

    `probe` is the rig it was trained on. `nominal` is the rig as its user describes it, which
    differs after fine-tuning.
    """

    kind: ClassVar[str]
    targets: Family

    def __init__(self, probe: ProbeSettings, targets: Family) -> None:
        self.probe, self.targets, self.nominal = probe, targets, probe
        channels, lags = len(probe.detectors), len(probe.spad.lag_frames)
        size = channels * FEATURES
        self.background = nnx.Variable(jnp.zeros((channels, lags)))
        self.roughness = nnx.Variable(jnp.ones(channels))
        self.basis = nnx.Variable(jnp.zeros((channels, FEATURES, lags)))
        self.height = nnx.Variable(jnp.zeros((channels, FEATURES)))
        self.centre = nnx.Variable(jnp.zeros(size))
        self.whitening = nnx.Variable(jnp.zeros((size, size)))

    def __call__(self, curves: Float[Array, "window channel lag"]) -> tuple[Array, Array]:
        """The rate in each pixel and its standard deviation, both (window, x, y) in Hz."""
        raise NotImplementedError

    def project(self, curves: Array) -> Float[Array, "window channel feature"]:
        """The few numbers of each curve that rise above its noise; the first scales with β."""
        return jnp.einsum("cfl,wcl->wcf", self.basis[...], curves, precision="highest")

    def whiten(self, features: Array) -> Float[Array, "window component"]:
        """Uncorrelated components of unit variance over the training data, the strongest first."""
        offsets = shapes(features) - self.centre[...][None]
        return jnp.matmul(offsets, self.whitening[...], precision="highest")

    def save(self, folder: str | Path) -> None:
        """Write the folder that `load_imager` and `--model` read."""
        rigs = {name: getattr(self, name) for name in ("probe", "nominal")}
        config = {
            k: v.model_dump(mode="json", exclude={"spad": {"lookup"}}) for k, v in rigs.items()
        }
        save_model(self, folder, self.kind, config | {"targets": self.targets})


def shapes(features: Float[Array, "window channel feature"]) -> Float[Array, "window component"]:
    """Features relative to the curves' mean height, so that the laser's coherence may drift."""
    return features.reshape(len(features), -1) / features[..., 0].mean(1, keepdims=True)


class WhitenedImager(Imager):
    """A residual perceptron on whitened features, which draws on a coarse grid.

    Its images are smooth at the scale of that grid, so nothing is lost by interpolating them.
    """

    kind = "padi"

    def __init__(self, probe: ProbeSettings, targets: Family, rngs: nnx.Rngs) -> None:
        super().__init__(probe, targets)
        width, inputs = 128, min(INPUTS, len(self.centre[...]))
        self.coarse = field_grid(probe).coarsened(COARSE_PIXELS).shape
        pixels, zeros = math.prod(self.coarse), nnx.initializers.zeros
        self.trust = nnx.Variable(jnp.ones(inputs))
        self.entry = nnx.Linear(inputs, width, rngs=rngs)
        self.hidden = nnx.List([_Gated(width, rngs) for _ in range(4)])
        self.widen = nnx.Linear(width, 2 * width, rngs=rngs)
        self.rate = nnx.Linear(2 * width, pixels, kernel_init=zeros, rngs=rngs)
        self.error = nnx.Linear(width, pixels, kernel_init=zeros, rngs=rngs)

    def __call__(self, curves: Array) -> tuple[Array, Array]:
        return self.draw(self.project(curves), self.probe.field.shape)

    def inputs(self, features: Array) -> Float[Array, "window input"]:
        """The strongest whitened components, each scaled down as far as it is noise."""
        trust = self.trust[...][None]
        return self.whiten(features)[:, : trust.size] * trust

    def draw(self, features: Array, shape: tuple[int, int]) -> tuple[Array, Array]:
        """As the call, from projected curves and at any resolution."""
        x = self.entry(self.inputs(features))
        for block in self.hidden:
            x += block(_normalised(x))
        x = nnx.silu(self.widen(_normalised(x)))

        def sheet(values: Array) -> Array:
            values = values.reshape(-1, *self.coarse)
            if shape != self.coarse:
                # The floor keeps deeply blank pixels from ringing into their neighbours.
                values = jax.image.resize(jnp.maximum(values, -4), (len(x), *shape), "cubic")
            return _ramp(values)

        rate, error = sheet(self.rate(x) - 1), sheet(self.error(x[:, ::2]))
        return FAST / 4 * rate, FAST / 5 * error + FAST / 100


class _Gated(nnx.Module):
    """A gated linear unit. Products suit the task, for position lies in ratios of channels."""

    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        self.gate, self.value, self.mix = (nnx.Linear(width, width, rngs=rngs) for _ in range(3))

    def __call__(self, x: Array) -> Array:
        return self.mix(nnx.silu(self.gate(x)) * self.value(x)) / 2


def _normalised(x: Array) -> Array:
    return x * jax.lax.rsqrt(jnp.mean(x**2, axis=-1, keepdims=True) + 0.1)


def _ramp(x: Array) -> Array:
    """Positive and smooth like softplus, without its exponential."""
    return (x + jnp.sqrt(x**2 + 1)) ** 2 / (4 * jnp.sqrt(x**2 + 1))


class PaperImager(Imager):
    """The paper's encoder of three dense layers and decoder of five transposed convolutions.

    It gives no uncertainty of its own, so `error` holds its RMS error on held-out maps.
    """

    kind = "padi-paper"
    _DROPPED = 10

    def __init__(self, probe: ProbeSettings, targets: Family, rngs: nnx.Rngs) -> None:
        super().__init__(probe, targets)
        inputs, xavier = self.background[:, self._DROPPED :].size, nnx.initializers.xavier_uniform()
        self.mean = nnx.Variable(jnp.zeros(self.background.shape))
        self.scale = nnx.Variable(jnp.ones(()))
        self.error = nnx.Variable(jnp.zeros(probe.field.shape))
        self.dropout = nnx.Dropout(0.05, rngs=rngs)
        self.encoder = nnx.List(
            [nnx.Linear(n, 256, kernel_init=xavier, rngs=rngs) for n in (inputs, 256, 256)]
        )
        self.seed = nnx.Linear(256, 3 * 4 * 16, kernel_init=xavier, rngs=rngs)
        self.decoder = nnx.List(
            [Upsample(*pair, rngs) for pair in ((16, 16), (16, 16), (16, 8), (8, 4), (4, 1))]
        )

    def __call__(self, curves: Array) -> tuple[Array, Array]:
        rate = FAST * jnp.maximum(self.draw(curves, training=False), 0)
        return rate, jnp.broadcast_to(self.error[...], rate.shape)

    def draw(self, curves: Array, *, training: bool) -> Float[Array, "window x y"]:
        """The raw output, in units of 10 kHz."""
        x = (curves - self.mean[...][None]) / self.scale[...]
        x = x[..., self._DROPPED :].reshape(len(x), -1)
        for number, layer in enumerate(self.encoder):
            y = nnx.leaky_relu(layer(x), 0.1)
            y = self.dropout(y) if training else y
            x = x + y if number else y
        x = self.seed(x).reshape(-1, 3, 4, 16)
        for layer in self.decoder:
            x = layer(nnx.leaky_relu(x, 0.1))
        return jax.vmap(lambda image: pool(image, self.probe.field.shape))(x[..., 0])


class Upsample(nnx.Module):
    """A 4 × 4 transposed convolution of stride 2 and padding 1.

    Each output depends on 2 × 2 inputs, so this is one matrix product and an interleaving, which
    does a quarter of the work of convolving a zero-stuffed image.
    """

    def __init__(self, inputs: int, outputs: int, rngs: nnx.Rngs) -> None:
        kernel = nnx.initializers.xavier_uniform()(rngs.params(), (4 * inputs, 4 * outputs))
        self.kernel, self.bias = nnx.Param(kernel), nnx.Param(jnp.zeros((1, 1, 1, outputs)))

    def __call__(self, x: Float[Array, "n x y input"]) -> Float[Array, "n 2*x 2*y output"]:
        n, rows, columns, _ = x.shape
        x = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
        near = [x[:, i : i + rows + 1, j : j + columns + 1] for i in (0, 1) for j in (0, 1)]
        y = (jnp.concatenate(near, -1) @ self.kernel[...]).reshape(n, rows + 1, columns + 1, 2, -1)
        y = y.swapaxes(2, 3).reshape(n, 2 * rows + 2, 2 * columns + 2, -1)
        return y[:, 1:-1, 1:-1] + self.bias[...]


def load_imager(folder: str | Path) -> Imager:
    """Read a model that `+exp=padi` or fine-tuning wrote."""

    def build(network: type[WhitenedImager | PaperImager], config: dict[str, Any]) -> Imager:
        probe, nominal = (
            parse_settings(config.get(name), ProbeSettings, folder) for name in ("probe", "nominal")
        )
        imager = network(probe, config["targets"], nnx.Rngs(0))
        imager.nominal = nominal
        return imager

    return load_model(folder, {n.kind: partial(build, n) for n in (WhitenedImager, PaperImager)})
