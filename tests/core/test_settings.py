from typing import Annotated, Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fusjax.errors import InputError
from fusjax.io.settings import Settings, Unit, load_settings, to_yaml


class Example(Settings):
    focus: Annotated[float, Unit("m", 1e-3, 1)]
    count: int = 1
    back: Literal["mirror", "black"] | None = None


@pytest.mark.parametrize(
    ("text", "unit", "expected"),
    [
        ("63.2 mm", "m", 0.0632),
        ("1.16MHz", "Hz", 1.16e6),
        ("1.16e6", "Hz", 1.16e6),
        ("0.7 /mm", "1/m", 700),
        ("0.7 1/mm", "1/m", 700),
        ("0.7 mm^-1", "1/m", 700),
        ("5.4e-7 mm^2/s", "m^2/s", 5.4e-13),
        ("5.4e-7 mm²/s", "m^2/s", 5.4e-13),
        ("1.5 µs", "s", 1.5e-6),
        ("2 W/cm^2", "W/m^2", 2e4),
        ("−3\u00a0MPa", "Pa", -3e6),
        ("5 %", "", 0.05),
        ("2.5 inches", "m", 0.0635),
        ("1.5 mL/min", "m^3/s", 2.5e-8),
        ("1 g/cm³", "kg/m^3", 1e3),
        ("30°", "rad", 0.5235987755983),
        ("200 mV", "V", 0.2),
        ("1.5 bar", "Pa", 1.5e5),
    ],
)
def test_units_convert(text, unit, expected):
    assert Unit(unit)(text) == pytest.approx(expected, rel=1e-12, abs=0)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_editors_save_them(tmp_path, encoding):
    path = tmp_path / "a.yaml"
    path.write_bytes("# Jö\r\n\r\nFocus: 63200 µm \r\ncount: 010\r\n".encode(encoding))
    loaded = load_settings(path, Example)
    assert (loaded.focus, loaded.count) == (pytest.approx(0.0632), 10)
    path.write_text(to_yaml(loaded))
    assert load_settings(path, Example) == loaded


def test_choices_in_any_case_pasted_spaces_and_empty_sections(tmp_path):
    class Whole(Settings):
        part: Example
        rest: Settings

    text = "part:\n\xa0\xa0focus:\xa01 mm\n  back: Mirror\nrest:\n  # later\n"
    (tmp_path / "a.yaml").write_text(text, encoding="utf-8")
    assert load_settings(tmp_path / "a.yaml", Whole).part == Example(focus=1e-3, back="mirror")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("focus: 63.2", "focus: 63.2 is outside.*bare number is in m"),
        ("focus: 63,2 mm", "decimal point"),
        ("focus: 63.2 MHz", "does not convert to m"),
        ("focus: 1 mm**9**9**9", "not a unit"),
        ("focus: .nan", "finite"),
        ("focus: true", "not yes or no"),
        ("focsu: 0.1", "unknown key 'focsu'; did you mean 'focus'"),
        ("focus: 0.1\nfocus: 0.2", "line 2: 'focus' is repeated"),
        ("count: 2", "focus: missing"),
        ("focus:", "got nothing"),
        ("focus: 0.1\ncount: yes", "count takes a value"),
        ("focus: 0.1\ncount: 2.5", "count: give a whole number"),
        ("focus:\n\t- 1", "line 2"),
        ("", "no settings"),
        ("\x00\x01", "not YAML"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(InputError, match=rf"a\.yaml.*{message}"):
        load_settings(tmp_path / "a.yaml", Example)


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.text("0123456789.,e-+ mMkHzinfa/*^²µ%°()1", max_size=12))
def test_any_text_is_a_number_in_range_or_refused(text):
    try:
        value = Unit("m", 1e-3, 1)("1" + text)
    except ValueError:
        return
    assert 1e-3 <= value <= 1
