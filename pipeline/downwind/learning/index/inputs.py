"""The paper's inputs, and how each follows from the variables of ERA5, CMIP and ECHAM."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from downwind.errors import some
from downwind.extraction.columns import Statistic
from downwind.inputs import expressions

RAIN_UNITS = "mm d-1"
WASHING_RAIN = 3
"""From this much rain in a day, the wet deposition potency is 0 rather than e."""
WIND, HEAT, MIXING = "near-surface wind", "temperature and humidity", "vertical diffusion"
PLACE, SYNOPTIC, WET = "place and season", "synoptic pattern and radiation", "precipitation"


@dataclass(frozen=True)
class Input:
    group: str | None
    """None for what only other inputs need."""
    options: tuple[str, ...]
    """Expressions, of which the first that the model allows is taken. `{name}` stands for an earlier input."""
    statistic: Statistic = "mean"
    units: str | None = None


_SPEED_10, _SPEED_100 = "hypot({u10}, {v10})", "hypot({u100}, {v100})"
_VENTILATION = 'maximum(({}) / quantity(1, "m s-1"), 0.1) ** -0.25'
_STABILITY = ('potential_temperature(quantity(700, "hPa"), {t700}) - {potential_temperature}',)
_DEPTH = ' / quantity(1000, "kg m-3")'

INPUTS = {
    "u10": Input(WIND, ("u10", "uas")),
    "v10": Input(WIND, ("v10", "vas")),
    "u100": Input(WIND, ("u100", "ua100m")),
    "v100": Input(WIND, ("v100", "va100m")),
    "t2m": Input(HEAT, ("t2m", "tas", "temp2")),
    "sp": Input(SYNOPTIC, ("sp", "ps", "aps")),
    "d2m": Input(None, ("d2m", "tdps", "dew2", "dewpoint({sp}, huss)")),
    "blh": Input(None, ("blh", "bldep", "zmla", "pbl")),
    "t700": Input(None, ("t700", "t_700hPa", "ta_700hPa")),
    "mixing_ratio": Input(HEAT, ("mixing_ratio({sp}, {d2m})",)),
    "radiation": Input(SYNOPTIC, ("ssrd", "rsds")),
    "rain": Input(WET, ("tp", f"pr{_DEPTH}", f"(aprl + aprc){_DEPTH}", f"aprl{_DEPTH}"), units=RAIN_UNITS),
    "low_cloud": Input(SYNOPTIC, ("lcc", "cll")),
    "stress_east": Input(MIXING, ("iews", "avg_iews", "ewss", "tauu", "ustr")),
    "stress_north": Input(MIXING, ("inss", "avg_inss", "nsss", "tauv", "vstr")),
    "z850": Input(SYNOPTIC, ("z850", "z_850hPa", "zg_850hPa")),
    "t850": Input(SYNOPTIC, ("t850", "t_850hPa", "ta_850hPa")),
    "potential_temperature": Input(HEAT, ("potential_temperature({sp}, {t2m})",)),
    "equivalent_potential_temperature": Input(HEAT, ("equivalent_potential_temperature({sp}, {t2m}, {d2m})",)),
    "ventilation": Input(
        WIND, (_VENTILATION.format(f"({_SPEED_10} + 10 * {_SPEED_100}) / 11"), _VENTILATION.format(_SPEED_10))
    ),
    "inverse_blh": Input(MIXING, ('1 / maximum({blh}, quantity(10, "m"))',)),
    "stability_max": Input(MIXING, _STABILITY, "max"),
    "stability_min": Input(MIXING, _STABILITY, "min"),
    "t2m_max": Input(HEAT, ("tasmax", "{t2m}"), "max"),
    "wind_max": Input(WIND, (_SPEED_100, _SPEED_10), "max"),
    "population": Input(PLACE, ("population",)),
    "altitude": Input(PLACE, ("altitude", "orog", "geosp")),
    "vegetation": Input(PLACE, ("cvh", "treeFrac", "forest")),
}
GROUPS = {name: one.group for name, one in INPUTS.items() if one.group}
GROUPS |= {"wet_deposition": WET} | dict.fromkeys(("latitude", "longitude", "day_of_year"), PLACE)


def available(variables: Collection[str]) -> dict[str, str]:
    """The expression of each of the paper's inputs that these variables allow."""
    found: dict[str, str] = {}
    for name, one in INPUTS.items():
        for option in one.options:
            with suppress(KeyError):
                text = option.format_map({known: f"({text})" for known, text in found.items()})
                if expressions.names(text) <= set(variables):
                    found[name] = text
                    break
    return {name: text for name, text in found.items() if INPUTS[name].group}


def notes(used: Collection[str], scenarios: bool) -> list[str]:
    """How the inputs differ from the paper's."""
    lacking = [name for name, one in INPUTS.items() if one.group and name not in used]
    found = [f"The weather index runs without these inputs of its paper: {', '.join(lacking)}."] * bool(lacking)
    if scenarios and (others := [name for name in used if name not in INPUTS]):
        found.append(f"If one of {some(others)} follows emissions, scenarios show more than the effect of weather.")
    return found
