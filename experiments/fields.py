"""Settings that several experiments take."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from fusjax.io.probe import ProbeSettings, load_probe, paper_probe


def _probe(value: Any) -> ProbeSettings:
    return paper_probe().changed(**value) if isinstance(value, Mapping) else load_probe(str(value))


ProbeChoice = Annotated[ProbeSettings, BeforeValidator(_probe)]
"""The path of a probe.yaml, or changes to the paper's probe."""

Steps = Annotated[int, Field(ge=1, le=10_000_000)]
Seed = Annotated[int, Field(ge=0, le=2**30)]
Windows = Annotated[int, Field(ge=16, le=8192)]
