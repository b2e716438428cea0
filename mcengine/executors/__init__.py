"""Where batches run: in threads, in child processes or on a Dask cluster."""
