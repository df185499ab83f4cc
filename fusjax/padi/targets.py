"""Random maps of flicker rate, in the families that the paper displays."""

import functools
import math
import string
from pathlib import Path
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.ndimage import map_coordinates
from jaxtyping import Array, Float, PRNGKeyArray

from fusjax.dcs.buried import Grid
from fusjax.errors import InputError

Family = Literal["circles", "letters", "digits", "vessels", "tubes"]

MAX_PIXELS = 2**28
SLOW, FAST = 5e3, 10e3
# Shapes are laid out in the millimetres of the paper's field, and scale with another's short side.
_SHORT_SIDE = 10.56
_FONTS = ("DejaVuSans", "DejaVuSans-Bold", "DejaVuSans-BoldOblique", "DejaVuSerif-Bold")
_GLYPH = 40


def draw_target(family: Family, grid: Grid, key: PRNGKeyArray) -> Float[Array, "x y"]:
    """One map [Hz]. A key gives the same shapes at any resolution of the same rectangle."""
    scale = _SHORT_SIDE / grid.size.min()
    x, y = jnp.moveaxis(grid.points - grid.centre[None, None], -1, 0) * scale
    half, random = grid.size * scale / 2, jax.random.uniform(key, (5, 5), minval=-1, maxval=1)
    if family in ("letters", "digits"):
        characters = string.digits if family == "digits" else string.ascii_letters
        return _character(x, y, random, _glyphs(characters))
    return {"circles": _circles, "vessels": _vessels, "tubes": _tubes}[family](x, y, half, random)


def draw_targets(
    family: Family, count: int, *, seed: int = 0, grid: Grid | None = None
) -> Float[np.ndarray, "map x y"]:
    """`count` maps [Hz], by default on the paper's 48 × 64 pixels of 0.22 mm."""
    grid = grid or Grid((48, 64), pixel=0.22e-3)
    if count * math.prod(grid.shape) > MAX_PIXELS:
        raise InputError(f"the maps would exceed {MAX_PIXELS:,} pixels; use fewer or smaller ones")
    return np.asarray(_draw_many(family, count, grid, seed))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _draw_many(family: Family, count: int, grid: Grid, seed: int) -> Array:
    keys = jax.random.split(jax.random.key(seed), count)
    return jax.vmap(lambda key: draw_target(family, grid, key))(keys)


def _circles(x: Array, y: Array, half: Array, random: Array) -> Array:
    """Two discs of radius 1.3–2.6 mm inside the field, the faster on top."""
    rate = jnp.zeros_like(x)
    for value, u in zip((SLOW, FAST), random, strict=False):
        radius = 1.95 + 0.65 * u[0]
        cx, cy = u[1:3] * (half - radius)
        rate = jnp.where((x - cx) ** 2 + (y - cy) ** 2 < radius**2, value, rate)
    return rate


def _turned(x: Array, y: Array, angle: Array) -> tuple[Array, Array]:
    return x * jnp.cos(angle) + y * jnp.sin(angle), y * jnp.cos(angle) - x * jnp.sin(angle)


def _tubes(x: Array, y: Array, half: Array, random: Array) -> Array:
    """Two straight bands 3 mm wide at 4–12 kHz, the faster on top."""
    rate = jnp.zeros_like(x)
    for u in random[:2]:
        across = _turned(x - 0.7 * half[0] * u[0], y - 0.7 * half[1] * u[1], np.pi * u[2])[1]
        rate = jnp.maximum(rate, jnp.where(jnp.abs(across) < 1.5, 8e3 + 4e3 * u[3], 0))
    return rate


def _vessels(x: Array, y: Array, half: Array, random: Array) -> Array:
    """A winding trunk across the field, and up to three thinner branches."""
    u, v = random[:2]
    along, across = _turned(x - 0.6 * half[0] * u[0], y - 0.6 * half[1] * u[1], np.pi * u[2])

    def trunk(distance: Array) -> Array:
        return 1.2 * u[3] * jnp.sin((0.4 + 0.2 * v[0]) * distance + np.pi * u[4])

    inside = jnp.abs(across - trunk(along)) < 0.75 + 0.25 * v[1]
    for w in random[2:]:
        fork, angle = 5 * w[0], jnp.sign(w[1]) * 0.5 + 0.8 * w[1]
        out, aside = _turned(along - fork, across - trunk(fork), angle)
        branch = jnp.abs(aside - 0.06 * w[2] * out**2) < 0.5 + 0.15 * w[3] - 0.02 * out
        inside |= branch & (out > 0) & (w[4] > -0.4)
    return SLOW * inside


def _character(x: Array, y: Array, random: Array, glyphs: np.ndarray) -> Array:
    """A glyph about 8 mm tall, upright when x points down, turned, sheared and shifted a little."""
    u, v = random[:2]
    down, right = _turned(x - 0.7 * u[0], y - 1.5 * u[1], 0.25 * u[2])
    rows = down / (9 + 1.2 * u[3])
    columns = (right + 0.25 * u[4] * down) / (10 + 2 * v[0])
    glyph = jnp.asarray(glyphs)[((v[1] + 1) / 2 * len(glyphs)).astype(int)]
    ink = map_coordinates(glyph, [(at + 0.5) * _GLYPH - 0.5 for at in (rows, columns)], order=1)
    return SLOW * (ink > 0.5)


@functools.cache
def _glyphs(characters: str) -> np.ndarray:
    """Characters in the fonts that come with Matplotlib, each scaled to fill one square."""
    import matplotlib
    from PIL import Image, ImageDraw, ImageFont, ImageOps

    folder, glyphs = Path(matplotlib.get_data_path()) / "fonts" / "ttf", []
    for name in _FONTS:
        font = ImageFont.truetype(folder / f"{name}.ttf", 64)
        for character in characters:
            page = Image.new("L", (128, 128))
            ImageDraw.Draw(page).text((24, 24), character, 255, font, stroke_width=1)
            square = ImageOps.pad(page.crop(page.getbbox()), (_GLYPH - 4, _GLYPH - 4))
            glyphs.append(np.asarray(ImageOps.expand(square, 2), np.float32) / 255)
    return np.stack(glyphs)
