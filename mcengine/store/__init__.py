"""A Zarr group that holds one sweep."""
