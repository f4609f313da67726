"""Devices, processes, threads, signals and logging."""
