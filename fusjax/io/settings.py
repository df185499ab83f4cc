"""Settings files: YAML with units, checked against a schema."""

import difflib
import functools
import math
import re
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, get_args

import pydantic
import yaml
from pydantic_core import core_schema

from fusjax.errors import InputError

MAX_BYTES = 2**21
_QUANTITY = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(.*)")
# Names with one-digit powers, multiplied or divided. Pint itself would evaluate any arithmetic.
_UNIT = re.compile(r"(?:1?\s*[/*·]?\s*(?>[^\W\d]+|[°%])(?:(?:\^|\*\*)?[-⁻]?[\d¹²³])?\s*){1,6}")
_PLAINER = {
    "missing": "missing; add it",
    "path_type": "give the name of a file",
    **dict.fromkeys(("model_type", "dict_type"), "give indented `key: value` lines under it"),
    **dict.fromkeys(("tuple_type", "list_type"), "give a list, as in [1, 2]"),
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "give a whole number"),
}


@functools.cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry(str(Path(__file__).with_name("units.txt")))


@functools.cache
def unit_factor(written: str, unit: str) -> float:
    """How many of `unit` one of `written` is; `ValueError` if they measure different things."""
    if written == unit:
        return 1.0
    import pint

    try:
        if _UNIT.fullmatch(written):
            spelled = "1" + written if written.startswith("/") else written
            return float(_registry().Quantity(1.0, spelled).to(unit).magnitude)
    except pint.DimensionalityError:
        raise ValueError(f"'{written}' does not convert to {unit or 'a plain number'}") from None
    except (pint.PintError, ValueError, TypeError):
        pass
    raise ValueError(
        f"'{written}' is not a unit; write a number with a decimal point and no separators, "
        f"then a unit such as {unit or '%'} (letter case matters)"
    )


@dataclass(frozen=True)
class Unit:
    """Marks a field as a quantity: `Annotated[float, Unit("m", 1e-4, 0.5)]`.

    A bare number is taken in `unit`, and a string with another unit is converted. Values outside
    [low, high] are refused as implausible.
    """

    unit: str = ""
    low: float = -math.inf
    high: float = math.inf

    def __call__(self, value: object) -> float:
        text = reprlib.repr(value) if isinstance(value, list | dict) else str(value)
        match = _QUANTITY.fullmatch(text.strip().replace("−", "-"))
        if match is None:
            found = "nothing" if value is None else f"{text!r:.60}"
            raise ValueError(f"expected a finite number, got {found}")
        number = float(match[1]) * (unit_factor(match[2], self.unit) if match[2] else 1)
        if not (math.isfinite(number) and self.low <= number <= self.high):
            advice = f"; a bare number is in {self.unit}" if self.unit and not match[2] else ""
            span = f"{self.low:g} to {self.high:g} {self.unit}".strip()
            raise ValueError(f"{value} is outside the plausible range, {span}{advice}")
        return number

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> core_schema.CoreSchema:
        return core_schema.no_info_before_validator_function(self, handler(source))


class Settings(pydantic.BaseModel):
    """Base of every schema: immutable, finite, and refusing unknown keys."""

    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True
    )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        if values is None:  # A heading whose lines are all commented out.
            return {}
        if not isinstance(values, Mapping):
            return values
        known = {field.alias or name: field.annotation for name, field in cls.model_fields.items()}
        named = {key if key in known else str(key).lower(): item for key, item in values.items()}
        if len(named) < len(values):
            raise ValueError("a key is given twice, in different letter case")
        for key, item in named.items():
            if key not in known:
                close = difflib.get_close_matches(key, known, 1)
                advice = f"did you mean '{close[0]}'?" if close else f"use {', '.join(known)}"
                raise ValueError(f"unknown key '{key}'; {advice}")
            if isinstance(item, bool) and known[key] is not bool:
                raise ValueError(f"{key} takes a value, not yes or no")
            if isinstance(item, str) and item.lower() in _words(known[key]):
                named[key] = item.lower()
        return named


def _words(annotation: Any) -> list[Any]:
    """The choices of a `Literal`, wherever it lies in an annotation."""
    return [annotation, *(word for part in get_args(annotation) for word in _words(part))]


class _Loader(yaml.SafeLoader):
    """Refuses repeated keys, and reads no octal or base-60 numbers."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(None, None, f"'{key.value}' is repeated", key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


_Loader.add_constructor(
    "tag:yaml.org,2002:int",
    lambda _, node: (
        int(node.value) if re.fullmatch(r"[-+]?[\d_]{1,30}", node.value) else node.value
    ),
)

Schema = TypeVar("Schema", bound=pydantic.BaseModel)


def parse_settings(values: object, schema: type[Schema], origin: object = "settings") -> Schema:
    """Check plain values against `schema`. Errors begin with `origin`."""
    try:
        return schema.model_validate(values)
    except pydantic.ValidationError as error:
        faults: dict[str, str] = {}
        for fault in error.errors():
            # Pydantic adds the names of a union's branches, and tries every branch.
            where = ".".join(str(part) for part in fault["loc"] if re.fullmatch(r"\w+", str(part)))
            text = _PLAINER.get(fault["type"], fault["msg"].removeprefix("Value error, "))
            if fault["type"] != "tuple_type" or where not in faults:
                faults[where] = f"{where}: {text.removeprefix(f'{where}: ')}".removeprefix(": ")
        raise InputError(f"{origin}: {'; '.join(list(faults.values())[:3])}") from None


def load_settings(path: str | Path, schema: type[Schema]) -> Schema:
    """Read a YAML settings file and check it against `schema`."""
    with Path(path).open("rb") as file:
        text = file.read(MAX_BYTES + 1)
    if len(text) > MAX_BYTES:
        raise InputError(f"{path}: over {MAX_BYTES >> 20} MB; this is not a settings file")
    try:
        values = yaml.load(text.replace("\xa0".encode(), b" "), _Loader)  # Pasted no-break spaces.
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise InputError(
            f"{path}, line {line}: {error.problem}; write `key: value` lines indented with spaces"
        ) from None
    except (yaml.YAMLError, ValueError, RecursionError):
        raise InputError(f"{path}: not YAML text; save it as plain text in UTF-8") from None
    if not isinstance(values, dict):
        raise InputError(f"{path}: holds no settings; write `key: value` lines")
    return parse_settings(values, schema, path)


def to_yaml(settings: pydantic.BaseModel | Mapping[str, Any]) -> str:
    """Settings as YAML text in SI, which `load_settings` reads back."""
    if isinstance(settings, pydantic.BaseModel):
        settings = settings.model_dump(mode="json", by_alias=True, exclude_none=True)
    return yaml.safe_dump(dict(settings), sort_keys=False, allow_unicode=True)
