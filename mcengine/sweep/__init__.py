"""Experiment → cells → batches → Dask → store. Knows no statistics."""
