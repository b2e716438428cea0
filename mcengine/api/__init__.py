"""The functions that join the engine to the analysis."""
