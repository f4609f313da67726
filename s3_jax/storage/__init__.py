"""Files on disk: the workdir, atomic writes, checksums, CSV and caches."""
