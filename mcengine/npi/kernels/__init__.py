"""The compiled loops. Each kernel names its plain NumPy definition, which is in `tests/npi/definitions.py`."""
