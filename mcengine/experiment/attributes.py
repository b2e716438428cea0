"""What the attributes of stored results say, whether they come from `mc.open`, plain xarray or a NetCDF file."""

import json
from typing import Any

# What the built-in studies of version 0.1 did not write yet, by the long name that they did write.
_ADDED_SINCE_RELEASE = {
    "distance from the original estimate": {"role": "threshold"},
    "reproducibility by the NPI bootstrap": {"legend": "NPI bootstrap"},
}


def attribute(values: Any, name: str) -> str | None:
    """An attribute of a variable or a coordinate, such as its `role`."""
    return values.attrs.get(name, _ADDED_SINCE_RELEASE.get(values.attrs.get("long_name"), {}).get(name))


def confidence_levels(ds: Any) -> list[str]:
    """The coordinates that are declared to be the intervals' confidence level."""
    names = [name for name in ds.coords if attribute(ds[name], "role") == "confidence_level"]
    # Version 0.1 of the study `estimation` gave the role of its limits, but not that of their level.
    if not names and "level" in ds.coords and "ci_lower" in ds and attribute(ds.ci_lower, "role") == "ci_lower":
        return ["level"]
    return names


def shares_draws(ds: Any, axis: str) -> bool:
    """Whether a replication has the same data all along an axis. Results from elsewhere do, except between cells."""
    if "experiment" not in ds.attrs:
        return "status" not in ds or axis not in ds.status.dims
    record = json.loads(ds.attrs["experiment"])
    return axis in (*record["same_data"], *record["study"]["shared"], *record["sizes"])
