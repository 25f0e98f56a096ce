"""Reduces the ranks of a job side by side: on local cores, or on a Dask cluster."""
