"""The analysis goes by what results say about themselves, and not by a study's names."""

import numpy as np
import pytest
import xarray as xr
from sweeps import ROOT

import mcengine as mc

STORES = ROOT / "tests/stores"


def legend(figure):
    return [text.get_text() for text in figure.legends[0].texts]


@pytest.fixture
def banded():
    """A curve that reaches 1 at the second of 6 margins, for each of 7 sizes."""
    values = xr.DataArray([0.5, 1, 1, 1, 1, 1], dims="margin").expand_dims(size=7, replication=2)
    return xr.Dataset(
        {
            "low": values.assign_attrs(role="band_lower"),
            "high": values.assign_attrs(role="band_upper"),
            "agreement": values.assign_attrs(role="curve", symbol="A", legend="by simulation"),
        },
        {"margin": ("margin", np.arange(6.0), {"role": "threshold"}), "size": np.arange(7)},
    )


def test_a_band_is_labelled_by_its_attributes(banded):
    figure = mc.plots.curves(banded.isel(size=0))
    assert (figure.axes[0].get_ylabel(), legend(figure)) == ("A", ["by simulation", "lower to upper"])


def test_a_threshold_goes_along_the_bottom_before_a_longer_axis(banded):
    assert mc.plots.curves(banded).axes[0].get_xlabel() == "margin"


@pytest.mark.parametrize(("role", "points"), [("threshold", 3), ("other", 6)])
def test_only_a_threshold_loses_its_flat_tail(banded, role, points):
    banded.margin.attrs["role"] = role
    assert len(mc.plots.curves(banded.isel(size=0)).axes[0].lines[0].get_xdata()) == points


def test_the_curve_is_the_default_quantity(banded):
    assert mc.plots.nested_loop(banded).axes[0].get_ylabel() == "A"


def test_protection_is_found_by_its_role(banded):
    ds = banded.isel(margin=0).assign(safety=("size", np.linspace(0, 1, 7), {"role": "protection"}))
    assert mc.plots.tradeoff(ds).axes[0].get_xlabel() == "safety"


def test_a_store_from_the_release_keeps_its_labels():
    figure = mc.plots.curves(mc.open(STORES / "format_1.zarr").sel(n_o=300, technique="GM"), hue="n")
    assert (figure.axes[0].get_xlabel(), figure.axes[0].get_ylabel()) == ("ε", "RP")
    assert legend(figure) == ["n = 6", "n = 11", "NPI bootstrap", "lower to upper"]


@pytest.mark.parametrize("source", ["mc.open", "open_zarr", "NetCDF"])
def test_a_store_from_the_release_says_which_axes_share_their_draws(tmp_path, source):
    ds = (xr.open_zarr if source == "open_zarr" else mc.open)(STORES / "estimation.zarr")
    if source == "NetCDF":
        mc.export(ds, tmp_path / "results.nc")
        ds = xr.load_dataset(tmp_path / "results.nc")
    ds = ds.drop_vars("status")  # whose axes would give the same answer
    assert (mc.compare(ds, "estimator", "ml").paired, mc.compare(ds, "technique", "warner").paired) == (1, 0)


def test_one_end_of_a_band_is_not_filled(banded):
    assert not mc.plots.curves(banded.drop_vars("high")).axes[0].collections


def test_a_heatmap_refuses_an_axis_of_one_value(banded):
    with pytest.raises(mc.InputError, match="several values along 'size'"):
        mc.plots.heatmap(banded.isel(size=[0]), x="size")
