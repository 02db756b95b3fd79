"""The part of the study file that describes scenarios, limits and forcing."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from downwind.errors import Settings

Names = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
"""A list, which may be typed as its only item."""


class Scenario(Settings):
    """A run or an ensemble of runs. It may be typed as its `model` alone."""

    model: Names = Field(min_length=1)
    """Catalog entries or paths. A path may hold `{member}`."""
    fluxes: Names | None = Field(None, min_length=1)
    """Entries or paths with the fluxes at the top of the atmosphere, if those are not in `model`."""
    parameters: dict[str, Any] = Field(default_factory=dict)
    """Values for the entries' parameters, and for `{name}` in paths."""
    members: Names | None = Field(None, min_length=1)
    """The ensemble members; by default, all that are found."""

    @model_validator(mode="before")
    @classmethod
    def _model_alone(cls, data: Any) -> Any:
        return {"model": data} if isinstance(data, str | list) else data


class Limits(Settings):
    annual: float | None = Field(None, gt=0)
    """A limit on the annual mean, in the target's units."""
    daily: float | None = Field(None, gt=0)
    """A limit on the daily mean, in the target's units."""


class Region(Settings):
    """A box, a polygon or a mask."""

    south: float | None = Field(None, ge=-90, le=90)
    """The southern edge of a box, in degrees north."""
    north: float | None = Field(None, ge=-90, le=90)
    """The northern edge."""
    west: float | None = Field(None, ge=-180, le=360)
    """The western edge, in degrees east. The box runs eastward from it, across the date line if need be."""
    east: float | None = Field(None, ge=-180, le=360)
    """The eastern edge."""
    polygon: str | None = None
    """A GeoJSON file. All of its polygons together are the region."""
    mask: str | None = None
    """A netCDF file or Zarr store with one field on the fluxes' grid: the share of each cell, from 0 to 1."""

    @model_validator(mode="after")
    def _one_shape(self) -> Self:
        edges = [edge is not None for edge in (self.south, self.north, self.west, self.east)]
        if any(edges) != all(edges) or all(edges) + (self.polygon is not None) + (self.mask is not None) != 1:
            raise ValueError("give either `south`, `north`, `west` and `east`, or `polygon`, or `mask`.")
        if self.south is not None and self.north is not None and (self.south >= self.north or self.west == self.east):
            raise ValueError("`south` must be less than `north`, and `west` must differ from `east`.")
        return self


class Forcing(Settings):
    """RF_ARI and ERF. ECHAM's and CMIP6's variable names are known; others need `net` and `aerosol`."""

    net: str | None = None
    """The net flux at the top of the atmosphere, positive DOWNWARD, as an expression: `rsdt - rsut - rlut`."""
    aerosol: str | None = None
    """That flux with aerosol minus without, positive DOWNWARD: `rsutaf + rlutaf - rsut - rlut`."""
    regions: dict[str, Region] = Field(default_factory=dict)
    """Regions to average over, beside the whole grid."""
