"""Batches of replications, and the places where they run."""
