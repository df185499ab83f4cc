"""The dots in a window, pooled into bins, and what the renderer makes of a field there."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float
from scipy.sparse import csr_array

from fusjax.bos.dots import Dots
from fusjax.bos.field.window import (
    ALONG,
    FREQUENCIES,
    SEEN,
    SLICES,
    Unfit,
    Window,
    frequency_grid,
    smear_spectra,
)
from fusjax.bos.optics import Projection, Rig
from fusjax.bos.plane import interpolation
from fusjax.bos.render import patch_spectrum, render_patches, shift_dots

BINS = (len(range(ALONG)[SLICES]), 28)
"""Along and across."""
FEATURES = 16
# A sharper dot or a smaller patch would alias onto the fitted frequencies.
_SIZE, _SHARPEST = 26, 0.03


class Smears:
    """On over off, as the mean of the valid dots in each bin.

    Spectra are flattened, real parts first. `measured @ features` has noise 1 / `weight`.
    `rows` are the dots used, each in a `slice`. From values at the rendered nodes, the matrix
    `nodes` gives those at the dots and `sampling` the bins' means. `dot` and `blur` are the width
    and lens sigma, in periods, that the dots show with the sound off.
    """

    def __init__(self, dots: Dots, rig: Rig, window: Window) -> None:
        self.rig, self.window = rig, window
        local = window.local(dots.position * float(rig.cell))
        self.rows = np.flatnonzero(dots.valid & np.all(np.abs(local) < window.reach, axis=1))
        local = local[self.rows]
        index = (local - [window.across[SEEN][0], window.along[0]]) / window.spacing
        self.slice = np.rint((index[:, 1] - SLICES.start) / SLICES.step).clip(0, BINS[0] - 1)
        across = (local[:, 0] / window.reach[0] + 1) / 2 * BINS[1]
        bins = np.ravel_multi_index((self.slice.astype(int), across.astype(int)), BINS)
        precision = 2 / dots.noise[self.rows].astype(float) ** 2
        total = np.bincount(bins, precision, np.prod(BINS))
        if np.count_nonzero(total) < 80:
            raise Unfit("too few dots lie around the focus")
        self.weight = np.sqrt(total)
        pool = csr_array(
            (precision / total[bins], (bins, np.arange(len(bins)))), shape=(len(total), len(bins))
        )
        self.nodes = interpolation(index, (len(window.across[SEEN]), ALONG))
        self.sampling = csr_array(pool @ self.nodes)
        ratio, self.size = smear_spectra(dots, self.rows)
        self.measured = _real(pool @ (ratio - 1))
        self.dot, self.blur = _dot_shape(self.size, rig.dot / rig.period)
        modes = 2 * np.pi * np.fft.fftfreq(len(window.across[SEEN]), window.spacing[0])
        self.pupil_modes = modes * float(rig.pupil)

    def render(
        self, spectrum: Complex[np.ndarray, "n along mode"], log_pupil: float
    ) -> Float[np.ndarray, "bin part"]:
        """What `measured` would be for a field, with the pupil exp(`log_pupil`) times the rig's."""
        optics = np.array([log_pupil, self.dot, max(self.blur, _SHARPEST)], np.float32)
        table = _render(self.window.projection(spectrum), self.rig, *optics)
        return self.sampling @ np.asarray(table)

    def features(
        self, examples: Float[np.ndarray, "bin part"]
    ) -> Float[np.ndarray, "part feature"]:
        """The combinations of a spectrum, of unit noise, in which rendered `examples` vary most.

        They are blind to a plain shift, which a knock or a draught causes and sound does not.
        """
        size = np.tile(self.size, 2)
        shifts = np.linalg.qr((_real(1j * frequency_grid()) * size).T)[0]
        examples = examples * size
        examples -= examples @ shifts @ shifts.T
        return size[:, None] * np.linalg.eigh(examples.T @ examples)[1][:, : -FEATURES - 1 : -1]


def _real(values: np.ndarray) -> np.ndarray:
    return np.concatenate([np.real(values), np.imag(values)], axis=-1)


def _dot_shape(size: Float[np.ndarray, " k"], stated: float) -> tuple[float, float]:
    """The width and Gaussian blur, in periods, of a square dot with the spectrum `size`."""
    k, size = frequency_grid()[:, size > 0], size[size > 0]
    dots = stated * np.geomspace(0.6, 1.8, 23)
    sharp = np.abs(np.sinc(k[..., None] * dots).prod(axis=0)) + 0.01
    (slope, _), misfit, *_ = np.polyfit(
        np.sum(k**2, axis=0), np.log(size[:, None] / sharp), 1, w=size, full=True
    )
    best = np.argmin(misfit)
    return float(dots[best]), float(np.sqrt(max(-slope[best], 0) / 2) / np.pi)


@jax.jit
def _render(
    projection: Projection, rig: Rig, log_pupil: Array, dot: Array, blur: Array
) -> Float[Array, "node part"]:
    """On over off, less one, for a dot at each node."""
    rig = rig.with_pupil(log_pupil)
    cell = {"dot": dot, "blur": blur, "size": _SIZE, "instants": 40}
    still = shift_dots(jnp.zeros((2, 1), complex), **cell)
    off = patch_spectrum(still, FREQUENCIES).ravel()
    on = patch_spectrum(render_patches(projection, rig, **cell), FREQUENCIES).reshape(-1, len(off))
    change = (on - off) * off.conj() / (jnp.abs(off) ** 2 + (0.01 * jnp.abs(off).max()) ** 2)
    return jnp.concatenate([change.real, change.imag], axis=-1)
