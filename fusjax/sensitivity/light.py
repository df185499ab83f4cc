"""Studies of diffuse light: correlation diffusion, and its chain to a flickering target."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from fusjax.dcs import field_correlation, intensity_correlation, reflectance
from fusjax.errors import InputError
from fusjax.io.probe import ProbeSettings
from fusjax.padi.noise import curve_noise, principal_noise
from fusjax.padi.simulator import plan_optics
from fusjax.sensitivity.study import Study


def _whitener(settings: ProbeSettings) -> Array:
    noise = curve_noise(settings)
    variances, axes = principal_noise(noise.covariance)
    return jnp.asarray((axes / np.sqrt(variances)[:, None])[noise.kind])


def _whitened(curves: Array, whitener: Array) -> Array:
    return jnp.einsum("cl,clm->cm", curves, whitener, precision="highest").ravel()


def dcs_study(settings: ProbeSettings) -> Study:
    """Correlation diffusion, with one window of g2 in every channel as the data.

    The outputs are `bfi`, the diffusion of the deepest layer that moves, and the channels' means of
    `reflectance` [1/m²] and `decay_time`, the integral of g1² over the lags [s]. That diffusion
    and `beta` are fitted.
    """
    probe, lags, whitener = settings.build(), settings.spad.lag_times, _whitener(settings)
    diffusion = np.asarray(probe.medium.diffusion)
    layer = len(diffusion) - 1 - int(np.argmax(diffusion[::-1] > 0))

    def model(inputs: dict[str, Any]) -> tuple[dict[str, Array], Array]:
        probe, times = inputs["probe"], np.r_[0, lags]
        outputs = {
            "bfi": probe.medium.diffusion[layer],
            "reflectance": reflectance(probe).mean(),
            "decay_time": jnp.trapezoid(jnp.mean(field_correlation(probe, times) ** 2, 0), times),
        }
        return outputs, _whitened(intensity_correlation(probe, lags, beta=inputs["beta"]), whitener)

    study = Study({"probe": probe, "beta": np.array(settings.spad.beta)}, model)
    flow = "diffusion" if len(diffusion) == 1 else f"diffusion_{layer}"
    return Study(
        study.inputs, model, (flow, *(n for n in study.parameters if n.startswith("beta")))
    )


def padi_study(
    settings: ProbeSettings,
    *,
    centre: tuple[float, float] = (2e-3, 1e-3),
    radius: float = 2e-3,
    rate: float = 5e3,
) -> Study:
    """The chain from a disc that flickers at `rate` [Hz] on the back face to one window of g2.

    The disc's `target_x`, `target_y`, `target_radius` [m] and `rate` are fitted, and are outputs
    beside `g2_change`, the mean change that it makes to the curves.
    """
    optics, whitener = plan_optics(settings), _whitener(settings)
    if np.any(np.abs(np.subtract(centre, optics.grid.centre)) + radius > optics.grid.size / 2):
        raise InputError("the target must lie wholly inside the probe's field; move or shrink it")
    target = {"target_x": centre[0], "target_y": centre[1], "target_radius": radius, "rate": rate}

    def model(inputs: dict[str, Any]) -> tuple[dict[str, Array], Array]:
        flicker, background, spread = optics(inputs["probe"], inputs["efficiency"])
        x, y = jnp.moveaxis(optics.grid.points, -1, 0)
        distance = jnp.sqrt((x - inputs["target_x"]) ** 2 + (y - inputs["target_y"]) ** 2 + 1e-14)
        cover = jax.nn.sigmoid(3 * (inputs["target_radius"] - distance) / settings.field.pixel)
        nodes = flicker(inputs["rate"] * cover) ** 2 - flicker.kernels.background.T**2
        beta = inputs["beta"].reshape(-1, 1)
        change = beta * jnp.einsum("cn,cnl->cl", nodes, spread, precision="highest")
        outputs = {name: inputs[name] for name in target} | {"g2_change": change.mean()}
        return outputs, _whitened(beta * background + change, whitener)

    rig = {"beta": np.array(settings.spad.beta), "efficiency": settings.field.efficiency}
    return Study(target | rig | {"probe": settings.build()}, model, tuple(target))
