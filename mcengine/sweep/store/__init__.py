"""The Zarr store: one writer, data first and `status` after."""
