"""Checks, messages and compilation that every layer uses."""
