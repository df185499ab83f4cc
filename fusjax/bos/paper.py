"""The reconstructor of Luo et al. (sections II.E and II.F), kept as the baseline.

Each dot becomes a 54 x 54 patch, which is normalised, projected on the leading singular vectors of
the training patches, and read by a tanh network. One model serves one rig, lens and frequency.
"""

from functools import partial
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Complex, Float, Int

from fusjax.arrays import in_chunks
from fusjax.bos.dots import Dots
from fusjax.bos.estimator import Readings
from fusjax.bos.optics import Rig
from fusjax.bos.render import cell_offsets
from fusjax.errors import InputError

SIZE = 54
HARMONICS = 11
"""Cycles a period that a patch keeps. On the paper's rig, finer detail is mostly noise."""
SHAPE = (2 * HARMONICS + 1, HARMONICS + 1)
LEVELS = np.linspace(0, 1, 17) ** 2
"""The readings at which errors are tabulated, as shares of the highest training pressure."""
_KX, _KZ = np.arange(-HARMONICS, HARMONICS + 1), np.arange(HARMONICS + 1)
# A coefficient with kz > 0 stands for its conjugate too, and the mean is left out.
_WEIGHTS = np.float32(np.where(_KZ > 0, np.sqrt(2), _KX[:, None] != 0))
_RIG = (
    "frequency",
    "pixel_pitch",
    "dot",
    "period",
    "beam_to_screen",
    "water_path",
    "sound_speed",
    "distance_to_tank",
    "focal_length",
    "f_number",
    "refractive_index",
    "piezo_optic",
)
_CHUNK = 1024
_RIG_TOLERANCE, _SHAPE_TOLERANCE, _ANGLE_TOLERANCE = 0.02, 0.12, np.radians(5)


def coordinates(spectra: Complex[Array, "*dots kx kz"]) -> Float[Array, "*dots coordinate"]:
    """Normalised patches in an orthonormal Fourier basis, with a fifth as many numbers.

    Lengths and angles are those of the 54 x 54 patches, so the SVD is the same.
    """
    parts = jnp.stack([spectra.real, spectra.imag], axis=-3) * _WEIGHTS
    flat = parts.reshape(*spectra.shape[:-2], -1)
    return flat * (SIZE * jax.lax.rsqrt(jnp.sum(flat**2, axis=-1, keepdims=True) + 1e-30))


def patches(values: Float[Array, "*dots coordinate"]) -> Float[Array, "*dots 54 54"]:
    """The pictures that `coordinates` describe: zero mean, unit standard deviation."""
    x, z = (np.exp(2j * np.pi * np.outer(k, cell_offsets(SIZE))) for k in (_KX, _KZ))
    spectra = _spectra(values) * _WEIGHTS**2
    return jnp.einsum("...ab,ai,bj->...ij", spectra, x, z, precision="highest").real / SIZE


def _spectra(values: Float[Array, "*dots coordinate"]) -> Complex[Array, "*dots kx kz"]:
    parts = values.reshape(*values.shape[:-1], 2, *SHAPE) / np.maximum(_WEIGHTS, 1)
    return jax.lax.complex(*jnp.moveaxis(parts, -3, 0))


def match_psf(on: Array, off: Array, psf: Float[Array, " coordinate"]) -> Array:
    """The spectra `on`, as they would be had the undisturbed dots `off` been the shape of `psf`."""
    power = off.real**2 + off.imag**2
    total = jnp.sum(power * _WEIGHTS**2, axis=(-2, -1), keepdims=True)
    wanted = _spectra(psf) * jnp.sqrt(total) / SIZE
    # Near the zeros of the dot's spectrum the ratio means nothing, and the gain goes to one.
    small = 1e-5 * total + 1e-30
    return on * (wanted * off.conj() + small) / (power + small)


def measure_psf(dots: Dots) -> Complex[np.ndarray, "kx kz"]:
    """The spectrum of an undisturbed dot through the lens, averaged over the frame."""
    if dots.off.shape[1:] != SHAPE:
        raise ValueError(f"the paper's reconstructor needs dots with harmonics={HARMONICS}")
    counts = np.bincount(dots.region[dots.valid], minlength=len(dots.off))
    return np.tensordot(counts / counts.sum(), dots.off, 1).astype(np.complex64)


def psf_variance(psf: Complex[np.ndarray, "kx kz"]) -> float:
    """The spot's variance along one axis in periods², as for a Gaussian of like spectrum."""
    first, second = (abs(psf[HARMONICS + k, 0] * psf[HARMONICS, k]) for k in (1, 3))
    return float(np.log(first / second) / (32 * np.pi**2))


def rms_by_level(level: np.ndarray, values: np.ndarray) -> Float[np.ndarray, " level"]:
    """The RMS of `values` about each of `LEVELS`, interpolated where there are none."""
    nearest = np.searchsorted((LEVELS[1:] + LEVELS[:-1]) / 2, level)
    count, total = (np.bincount(nearest, w, len(LEVELS)) for w in (None, values**2))
    return np.interp(LEVELS, LEVELS[count > 0], np.sqrt(total[count > 0] / count[count > 0]))


class PaperNetwork(nnx.Module):
    """An SVD of `components` terms, four tanh layers of that width, and a linear output."""

    harmonics = HARMONICS

    def __init__(self, components: int = 141, seed: int = 0) -> None:
        options = {"kernel_init": nnx.initializers.he_normal(), "rngs": nnx.Rngs(seed)}
        widths = pairwise([components] * 5 + [1])
        self.layers = nnx.List([nnx.Linear(a, b, **options) for a, b in widths])
        # Training fills these in. The vectors and the PSF are held as `coordinates`.
        self.vectors = nnx.Variable(jnp.zeros((components, 2 * _WEIGHTS.size)))
        self.psf = nnx.Variable(jnp.zeros(2 * _WEIGHTS.size))
        self.rig = nnx.Variable(jnp.zeros(len(_RIG)))
        self.rotation = nnx.Variable(jnp.zeros(()))
        self.mean, self.spread, self.highest = (nnx.Variable(jnp.ones(())) for _ in range(3))
        self.errors = nnx.Variable(jnp.zeros(len(LEVELS)))

    @property
    def config(self) -> dict[str, int]:
        """The arguments that rebuild this architecture."""
        return {"components": self.layers[0].in_features}

    def describe(
        self, rig: Rig, psf: np.ndarray, pressures: np.ndarray, *, rotation: float
    ) -> None:
        """Record what training assumes: the rig, the PSF, the targets [Pa m] and the turn [rad]."""
        self.rig[...] = jnp.asarray(_settings(rig), float)
        self.psf[...] = coordinates(jnp.asarray(psf))
        self.rotation[...] = rotation
        self.mean[...], self.spread[...] = pressures.mean(), pressures.std()
        self.highest[...] = pressures.max()

    def predict(self, coefficients: Float[Array, "*dots component"]) -> Float[Array, "*dots"]:
        """The RMS projected pressure [Pa m] of compressed patches."""
        *hidden, last = self.layers
        for layer in hidden:
            coefficients = jnp.tanh(layer(coefficients))
        return self.mean[...] + self.spread[...] * last(coefficients)[..., 0]

    def __call__(self, pictures: Float[Array, "*dots 54 54"]) -> Float[Array, "*dots"]:
        """The RMS projected pressure [Pa m] of normalised patches, whose dots are bright."""
        return self.predict(jnp.einsum("...ij,kij->...k", pictures, patches(self.vectors[...])))

    def pressures(
        self, on: np.ndarray, off: np.ndarray, region: Int[np.ndarray, " dot"]
    ) -> Float[np.ndarray, " dot"]:
        """Read spectra laid out as in `Dots`."""
        read = partial(_pressures, *nnx.split(self))
        return in_chunks(lambda on, rows: read(on, off[rows]), on, region, size=_CHUNK).clip(0)

    def read(self, dots: Dots, rig: Rig) -> Readings:
        """Read every dot. Refuses a rig, a lens or a beam direction unlike those of training."""
        psf, fading = measure_psf(dots), _fading(dots)
        self._check(rig, psf, _heading(dots, fading))
        highest = float(self.highest.get_value())
        found = self.pressures(dots.on, dots.off, dots.region)

        # The noise's effect is found by adding as much again, to some dots and to silent ones.
        rng, valid = np.random.default_rng(0), np.flatnonzero(dots.valid)
        strongest = valid[np.argsort(found[valid])[-_CHUNK:]]
        some = np.r_[rng.choice(strongest, _CHUNK // 2), rng.choice(valid, _CHUNK // 2)]
        unit = rng.standard_normal((len(some), *SHAPE, 2), np.float32).view(np.complex64)[..., 0]
        unit[:, :HARMONICS, 0] = unit[:, :HARMONICS:-1, 0].conj()
        added = unit * (psf != 0) * np.float32(dots.noise[some, None, None] / np.sqrt(2))
        again, silent = (
            self.pressures(spectra + added, dots.off, dots.region[some]) ** 2
            for spectra in (dots.on[some], dots.off[dots.region[some]])
        )
        scatter = rms_by_level(found[some] / highest, (again - found[some] ** 2) / dots.noise[some])
        # Silence reads as a floor above zero, which must not pass for a beam.
        floor = max(silent.mean(), (1e-3 * highest) ** 2)
        noise = np.hypot(dots.noise * np.interp(found / highest, LEVELS, scatter), 3 * floor)
        systematic = np.interp(found / highest, LEVELS, np.asarray(self.errors.get_value()))
        # The network saturates, and reads a dot that fills its cell as a weaker one.
        smeared = (found > 0.8 * highest) | (fading[:, :2].max(axis=1) > 0.9)
        return Readings(found**2, noise, systematic, smeared, pupil=None)

    def _check(self, rig: Rig, psf: np.ndarray, heading: float) -> None:
        remedy = "use the shipped model, or train one with `+exp=cwbos model=paper`"
        trained = np.asarray(self.rig.get_value())
        for name, known, given in zip(_RIG, trained, _settings(rig), strict=True):
            if abs(given - known) > _RIG_TOLERANCE * known:
                raise InputError(
                    f"this model was trained for {name} {known:.4g}, but the rig's is {given:.4g}; "
                    f"{remedy} for this rig"
                )
        shape = np.asarray(jax.jit(coordinates)(psf)) - np.asarray(self.psf.get_value())
        if (change := np.linalg.norm(shape) / SIZE) > _SHAPE_TOLERANCE:
            raise InputError(
                f"the dots' shape differs by {change:.0%} from the one this model was trained for; "
                f"refocus, {remedy} and paper.psf=PHOTOS"
            )
        if abs(heading) > (rotation := float(self.rotation.get_value())) + _ANGLE_TOLERANCE:
            raise InputError(
                f"the beam runs about {abs(np.degrees(heading)):.0f}° from z, but this model was "
                f"trained up to {np.degrees(rotation):.0f}°; {remedy} and paper.rotation=90"
            )


def _settings(rig: Rig) -> list[float]:
    return [float(getattr(rig, name)) for name in _RIG]


def _fading(dots: Dots) -> Float[np.ndarray, "dot 4"]:
    """The share of its lowest frequency that each dot has lost along x, z and the diagonals."""
    kx, kz = HARMONICS + np.array([1, 0, 1, -1]), np.array([0, 1, 1, 1])
    return 1 - (dots.on[:, kx, kz] / dots.off[:, kx, kz][dots.region]).real


def _heading(dots: Dots, fading: np.ndarray) -> float:
    """The angle [rad] from z along which dots are smeared; zero if too few clearly are."""
    noise = dots.noise / np.abs(dots.off[dots.region, HARMONICS, 1])
    clear = dots.valid & (fading[:, :2].sum(axis=1) > 6 * noise)
    x, z, rising, falling = fading[clear].sum(axis=0)
    return float(np.arctan2((rising - falling) / 2, z - x) / 2) if clear.sum() >= 16 else 0.0


@jax.jit(static_argnums=0)
def _pressures(graph: Any, state: Any, on: Array, off: Array) -> Array:
    model = nnx.merge(graph, state)
    with jax.default_matmul_precision("highest"):
        return model(patches(coordinates(match_psf(on, off, model.psf[...]))))
