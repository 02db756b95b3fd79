"""The altitudes of a grid's lowest two levels, as formulas of its variables."""

from collections.abc import Mapping

from downwind.errors import InputError
from downwind.inputs import units
from downwind.inputs.expressions import quote
from downwind.inputs.formulas import GAS_CONSTANT, Formula, formula
from downwind.inputs.grid_levels import SURFACE_PRESSURES
from downwind.inputs.grids import Field, same_grid

GRAVITY = 9.80665
STANDARD_TEMPERATURE = 288.15
LEVEL_ALTITUDES = ("zg", "geopoth", "gh", "zfull", "Z3", "z", "geopotential_height", "geopotential", "altitude")
GROUND_ALTITUDES = ("geosp", "orog", "PHIS", "HGT", "HSURF", "z", "surface_altitude", "surface_geopotential")
TEMPERATURES = ("st", "ta", "t", "T", "tm1", "air_temperature", "temp2", "tas", "t2m")


def level_altitudes(field: Field, fields: Mapping[str, Field]) -> tuple[Formula, Formula]:
    """Metres above sea level of the lowest level and the next. Each is evaluated with the variables of its level."""
    levels = field.levels
    assert levels is not None

    def find(names: tuple[str, ...], kinds: tuple[str, ...], layered: bool | None) -> str | None:
        for name in names:
            for key, other in fields.items():
                has_levels = other.levels is not None and len(other.levels.stored) > 1
                if (
                    name in (key, other.attrs.get("standard_name"))
                    and layered in (None, has_levels)
                    and (not has_levels or other.levels == levels)
                    and same_grid(other.geometry, field.geometry)
                    and units.is_unit(other.units)
                    and any(units.convertible(str(other.units), kind) for kind in kinds)
                ):
                    return key
        return None

    def metres(name: str | None) -> str | None:
        if name is None or units.convertible(str(fields[name].units), "m"):
            return name and quote(name)
        return f'{quote(name)} / quantity({GRAVITY}, "m s-2")'

    lengths = ("m", "m2 s-2")
    direct, ground = metres(find(LEVEL_ALTITUDES, lengths, True)), metres(find(GROUND_ALTITUDES, lengths, False))
    thickness = find(("grheightm1",), ("m",), True)
    pressure = find((str(levels.surface_pressure), *SURFACE_PRESSURES), ("Pa",), False)
    temperature = find(TEMPERATURES, ("K",), None)
    if direct:
        texts = [direct, direct]
    elif levels.kind == "altitude":
        texts = [f'quantity({altitude}, "m")' for altitude in levels.a[:2]]
    elif ground and levels.kind == "height":
        texts = [f'{ground} + quantity({height}, "m")' for height in levels.a[:2]]
    elif ground and thickness:
        texts = [f"{ground} + {thickness} / 2", f"{ground} + `{thickness} below` + {thickness} / 2"]
    elif ground and pressure and levels.kind in ("hybrid", "pressure"):
        kelvin = f'to({quote(temperature)}, "K")' if temperature else f'quantity({STANDARD_TEMPERATURE}, "K")'
        scale_height = f'quantity({GAS_CONSTANT / GRAVITY}, "m K-1") * {kelvin}'
        texts = [
            f'{ground} - {scale_height} * log(quantity({a}, "Pa") / {quote(pressure)} + {b})'
            for a, b in zip(levels.a[:2], levels.b or (0, 0), strict=False)
        ]
    else:
        raise InputError(
            f'Interpolating "{field.name}" to a station\'s altitude needs the altitude of its levels. Add to '
            f'"{field.source}" their geopotential height (zg), or the ground\'s (geosp or orog) with the surface '
            "pressure and hybrid coefficients; or set `sampling.altitude: false`."
        )
    known = {name: other.units for name, other in fields.items()}
    known |= {f"{thickness} below": known[thickness]} if thickness else {}
    lower, upper = (formula(text, known).to("m", "A level's altitude") for text in texts)
    return lower, upper
