"""Undo the dots' blur: a Gaussian-process estimate of mean-square pressure on a regular grid.

The field is modelled as a smooth envelope times a stationary texture. A beam's plane waves share
one wavenumber and lie within a cone, so the texture's spectrum starts as two thin lenses that meet
at the origin. The heading, the spectrum and the envelope are then learned from the readings, so
no rig needs tuning; the fixed numbers were set on simulated beams. Lengths here are in grid steps.
This is NumPy, so that a new frame size compiles nothing.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from fusjax.bos.plane import Plane
from fusjax.qa.metrics import find_heading

_ROUNDS, _ITERATIONS = 2, 120
_LEVELS = np.geomspace(1e-2, 1e5, 15, dtype=np.float32)


def _turn(x: np.ndarray, z: np.ndarray, heading: float) -> tuple[np.ndarray, np.ndarray]:
    cos, sin = float(np.cos(heading)), float(np.sin(heading))
    return np.abs(cos * x - sin * z), np.abs(sin * x + cos * z)


def _gaussian(across: np.ndarray, along: np.ndarray) -> np.ndarray:
    return np.exp(-(across**2 + along**2) / 2)


def _lenses(across: np.ndarray, along: np.ndarray, wavenumber: float) -> np.ndarray:
    """The spectrum of mean-square pressure in a cone of about 30°, with a skirt for stray waves."""
    reach, waist = across / wavenumber, 0.03 * min(wavenumber, 1.5)
    u = np.square(np.square(reach))
    v = np.square(along / (waist + 0.5 * across * np.maximum(1 - reach, 0)))
    w = np.square(along / (waist + 0.25 * across))
    return (1 / (1 + u * u * u) / (1 + v * v * v) + 0.008 / (1 + u) / (1 + w * w)) / (
        across + waist
    )


@dataclass(frozen=True)
class Observation:
    """Readings are `sampling` of the field filtered by `response`, plus noise of 1 / √`weights`."""

    plane: Plane
    sampling: csr_array
    response: np.ndarray
    weights: np.ndarray

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Put one value per reading on the grid."""
        return (self.sampling.T @ values).astype(np.float32).reshape(self.plane.shape)

    def explain(
        self, readings: np.ndarray, envelope: np.ndarray, prior: np.ndarray, guess: np.ndarray
    ) -> np.ndarray:
        """The texture's spectrum over √`prior`, by conjugate gradients from `guess`."""
        plane, root = self.plane, np.sqrt(prior)

        def pull(values: np.ndarray) -> np.ndarray:
            weighted = plane.filter(self.spread(self.weights * values), self.response)
            return root * plane.forward(envelope * weighted)

        def normal(white: np.ndarray) -> np.ndarray:
            seen = plane.filter(envelope * plane.back(root * white), self.response)
            return white + pull(self.sampling @ seen.ravel())

        def dot(a: np.ndarray, b: np.ndarray) -> float:
            return plane.mean(np.real(np.conj(a) * b))

        information = envelope**2 * self.spread(self.weights).clip(0)
        typical = float(np.sqrt(np.sum(information**1.5) / np.sum(information**0.5)))
        inverse = 1 / (1 + typical * prior * self.response**2)
        residual = pull(readings) - normal(guess)
        direction = inverse * residual
        size = dot(residual, direction)
        for _ in range(_ITERATIONS):
            if size < 1e-6:
                break
            image = normal(direction)
            step = size / dot(direction, image)
            guess, residual = guess + step * direction, residual - step * image
            slope = inverse * residual
            size, previous = dot(residual, slope), size
            direction = slope + size / previous * direction
        return guess


def restore(
    seen: Observation, readings: np.ndarray, *, pitch: float, pupil: float, wavenumber: float
) -> tuple[np.ndarray, np.ndarray]:
    """The field's posterior mean and standard deviation, in the readings' units.

    Those units should make the usual weight about 1. Dots lie `pitch` steps apart, the `pupil` is
    in steps, and the sound has `wavenumber` radians a step.
    """
    plane = seen.plane
    coverage, density = (
        np.maximum(plane.smooth(seen.spread(values), pitch), 1e-3 / pitch**2)
        for values in (np.ones_like(seen.weights), seen.weights)
    )
    rough = plane.smooth(seen.spread(readings), pitch) / coverage
    heading = find_heading(
        np.sqrt(np.maximum(rough, 1)) * np.where(coverage > 0.6 / pitch**2, 1, np.nan)
    )
    x, z = plane.wavenumbers()
    across, along = _turn(x, z, heading)
    scale = max(1 / wavenumber, 0.7 * pitch, pupil / 7)

    outline = _gaussian(7 * scale * across, 25 * scale * along)
    envelope = np.hypot(plane.filter(np.abs(rough), outline), pitch * plane.mean(outline**2) ** 0.5)
    level = np.interp(np.log(envelope**2 * density), np.log(_LEVELS), np.arange(len(_LEVELS)))
    area = np.bincount(np.rint(level).astype(int).ravel(), minlength=len(_LEVELS)) / level.size
    gain = seen.response**2 * (np.maximum(np.abs(x), z) < 1.01 * np.pi / pitch)

    rows, columns = (np.fft.fftfreq(n, 1 / n) for n in plane.shape)
    lags = _turn(rows[:, None], columns, heading)
    taper = _gaussian(lags[0] / (9 * scale), lags[1] / (28 * scale)).astype(np.float32)

    def blur(spectrum: np.ndarray) -> np.ndarray:
        return np.maximum(np.real(plane.forward(plane.back(spectrum) * taper)), 0)

    # The spectrum starts smooth, and gains fine detail only where the readings show it.
    possible = _lenses(across, along, wavenumber)
    prior = possible / (1 + np.square(across * max(pupil / 2, pitch))) ** 2
    possible, prior = (spectrum / plane.mean(prior) for spectrum in (possible, prior))
    white = seen.explain(readings, envelope, prior, np.zeros(prior.shape, np.complex64))
    for _ in range(_ROUNDS):
        # MacKay's update, made cautious: the power found over the power expected at 4 x the signal.
        unseen = (
            float(share) / (1 + 4 * each * prior * gain)
            for share, each in zip(area, _LEVELS, strict=True)
            if share
        )
        expected = 1 - sum(unseen, np.zeros_like(prior))
        doubt = 0.012 * float(expected.max())
        change = ((blur(np.abs(white) ** 2 * (gain > 0)) + doubt) / (blur(expected) + doubt)) ** 0.8
        prior = prior * change**2
        white = seen.explain(readings, envelope, prior, white / change)

    # Detail that the readings could not have shown may still be there.
    admitted = prior + 1e-4 * possible * (1 - gain) ** 8
    left = [plane.mean(admitted / (1 + each * admitted * gain)) for each in _LEVELS]
    variance = envelope**2 * np.interp(level, np.arange(len(left)), left).astype(np.float32)
    # A real pupil is not the disc on the lens's label, which matters most where it passes least.
    field, response = envelope * plane.back(np.sqrt(prior) * white), seen.response
    doubtful = plane.filter(field, 0.19 * (1 - response) ** 2 * response / (response**2 + 0.01))
    return field, np.sqrt(variance + np.abs(plane.smooth(doubtful**2, 1.5 * scale)))
