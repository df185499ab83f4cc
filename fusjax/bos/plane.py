"""A periodic grid under a map, and ways between it and scattered dots. Lengths are in steps."""

from dataclasses import dataclass

import numpy as np
import scipy.fft
from scipy.sparse import csr_array

from fusjax.interpolation import cubic_weights


@dataclass(frozen=True)
class Plane:
    """Real Fourier transforms on a periodic grid."""

    shape: tuple[int, int]

    def wavenumbers(self) -> tuple[np.ndarray, np.ndarray]:
        x, z = np.fft.fftfreq(self.shape[0])[:, None], np.fft.rfftfreq(self.shape[1])
        return (2 * np.pi * x).astype(np.float32), (2 * np.pi * z).astype(np.float32)

    def forward(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(scipy.fft.rfft2(values, norm="ortho"))

    def back(self, spectrum: np.ndarray) -> np.ndarray:
        return np.asarray(scipy.fft.irfft2(spectrum, self.shape, norm="ortho"))

    def filter(self, values: np.ndarray, response: np.ndarray) -> np.ndarray:
        return self.back(self.forward(values) * response)

    def smooth(self, values: np.ndarray, sigma: float) -> np.ndarray:
        x, z = self.wavenumbers()
        return self.filter(values, np.exp(-(x**2) * sigma**2 / 2) * np.exp(-(z**2) * sigma**2 / 2))

    def mean(self, spectrum: np.ndarray) -> float:
        """Over all wavenumbers, of a real spectrum that is stored for kz >= 0."""
        return float(2 * spectrum.sum() - spectrum[:, 0].sum()) / (self.shape[0] * self.shape[1])

    def density(self, index: np.ndarray, values: np.ndarray | float, sigma: float) -> np.ndarray:
        """The sum of values at `index` per node, smoothed over `sigma`."""
        nodes = np.ravel_multi_index(tuple(np.rint(index).astype(int).T), self.shape)
        total = np.bincount(nodes, np.broadcast_to(values, nodes.shape), int(np.prod(self.shape)))
        return self.smooth(total.reshape(self.shape).astype(np.float32), sigma)

    def average(self, index: np.ndarray, values: np.ndarray, sigma: float) -> np.ndarray:
        """The mean of the values at `index` within about `sigma` of each node."""
        count = self.density(index, 1.0, sigma)
        return self.density(index, values, sigma) / np.maximum(count, 1e-4 * count.max())


def lay_plane(position: np.ndarray) -> tuple[Plane, np.ndarray, np.ndarray]:
    """A grid through the positions, padded against wrap-around; its origin; their indices."""
    position = position.astype(float)
    padding = np.clip(np.ptp(position, axis=0) // 5, 8, 24)
    origin = position.min(axis=0) - padding
    sizes = np.ptp(position, axis=0) + 2 * padding + 2
    rows, columns = (int(scipy.fft.next_fast_len(int(n), True) or n) for n in sizes)
    index = position - origin
    nearest = np.rint(index)
    return Plane((rows, columns)), origin, np.where(np.abs(index - nearest) < 0.01, nearest, index)


def interpolation(index: np.ndarray, shape: tuple[int, int]) -> csr_array:
    """The matrix that reads a flattened grid at fractional indices."""
    whole = np.floor(index).astype(np.int32)
    if np.array_equal(whole, index):
        taps, weights = np.zeros(1, np.int32), np.ones((len(index), 2, 1), np.float32)
    else:
        taps, weights = np.arange(-1, 3), np.stack(cubic_weights((index - whole).astype("f4")), -1)
    near = whole[..., None] + taps
    nodes = near[:, 0, :, None] * shape[1] + near[:, 1, None, :]
    values = weights[:, 0, :, None] * weights[:, 1, None, :]
    starts = np.arange(len(index) + 1) * len(taps) ** 2
    return csr_array(
        (values.ravel(), nodes.ravel(), starts), shape=(len(index), shape[0] * shape[1])
    )


def upsample(values: np.ndarray, factor: int) -> np.ndarray:
    """Cubic interpolation of a periodic grid, `factor` times as fine."""
    weights = np.array(cubic_weights(np.arange(factor) / factor), np.float32)
    for _ in range(2):
        near = np.stack([np.roll(values, -offset, 1) for offset in range(-1, 3)], -1)
        values = (near.reshape(-1, 4) @ weights).reshape(len(values), -1).T
    return values
