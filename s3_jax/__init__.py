"""S3 in JAX: train image classifiers on wrong labels, and find those labels."""

import lazy_loader

__version__ = "0.1.0"

# JAX takes seconds to import, which `--help` should not wait for. __init__.pyi lists the names.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
