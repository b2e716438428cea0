"""Summaries, tables and plots. These read Datasets, and know no study."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, ["plots"])  # Matplotlib is slow to import
