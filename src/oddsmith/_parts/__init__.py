"""Data in parts, and the one ordered map-reduce that runs over them: in memory, from files, or on a Dask cluster."""
