"""Running batches on a Dask cluster: one that exists, or one that is started for the sweep."""
