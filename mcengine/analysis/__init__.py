"""Summaries, tables and plots. These read Datasets, and know no study."""
