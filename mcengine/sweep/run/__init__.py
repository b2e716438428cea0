"""A run from start to end: resolve, check, plan, drive."""
