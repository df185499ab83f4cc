"""What `+exp=benchmark` times. This module stays light, for its memory counts in every child's."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

SIZES = {"small": 0.1, "usual": 1, "large": 10}


class Feature(NamedTuple):
    """The module that defines a feature's `Job`, the peers that do it, and if it reads files."""

    module: str
    peers: tuple[str, ...] = ()
    files: bool = False


FEATURES = {
    "beam": Feature("acoustics", files=True),
    "beam_round": Feature("acoustics", ("pinton",)),
    "beam_cartesian": Feature("acoustics", ("pinton",)),
    "beam_gradient": Feature("acoustics"),
    "propagation": Feature("acoustics", ("jwave", "kwave")),
    "steepening": Feature("acoustics"),
    "projection": Feature("acoustics"),
    "patches": Feature("bos"),
    "rendering": Feature("bos"),
    "map": Feature("bos", files=True),
    "map_field": Feature("bos", files=True),
    "compare": Feature("bos", files=True),
    "g1_layers": Feature("dcs"),
    "g1_flicker": Feature("dcs"),
    "g1_voxels": Feature("dcs"),
    "g2_noise": Feature("dcs"),
    "spad_frames": Feature("dcs"),
    "correlate": Feature("dcs", ("scipy_fft", "multipletau"), files=True),
    "fit": Feature("dcs", ("curve_fit",), files=True),
    "image": Feature("dcs", files=True),
    "inversion": Feature("dcs", files=True),
    "acquire": Feature("instruments", files=True),
    "record": Feature("instruments", files=True),
    "train_cwbos": Feature("learning"),
    "train_padi": Feature("learning"),
    "finetune_cwbos": Feature("learning", files=True),
    "finetune_padi": Feature("learning", files=True),
    "sensitivity": Feature("learning", files=True),
    "design": Feature("learning"),
}


@dataclass(frozen=True)
class Job:
    """One feature at one size. `NAME(scale, folder)` in the feature's module returns it.

    `prepare` writes the input files, in another process, so that it warms nothing. `call` is timed,
    and so is `fusjax` with `command`, run in the folder. `case` gives the peers their input, with a
    `reference` that their results and that of `call` are compared with.
    """

    text: str
    call: Callable[[], Any]
    prepare: Callable[[], object] = tuple
    command: Sequence[str] = field(default_factory=tuple)
    case: Callable[[], Mapping[str, Any]] | None = None
