"""A run of a sweep: reconcile, plan, execute and commit."""
