"""Finds wrong labels from features. Start at `pipeline.py`; see docs/algorithms/audit.md.

Shapes: N samples, K classes, D features, R principal components and k neighbours. OOD is short for
out-of-distribution: a sample that belongs to none of the classes.

The linear algebra uses NumPy, because an audit takes less time than JAX would need to compile it.
"""
