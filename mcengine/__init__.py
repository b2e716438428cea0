"""A distributed, resumable Monte Carlo experiment engine."""

import lazy_loader

# Names load on first use, so that `mcengine --help` and workers import only what they need. The stub lists them.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
