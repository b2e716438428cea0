"""Whether results can be had again, and belong with those in the store."""
