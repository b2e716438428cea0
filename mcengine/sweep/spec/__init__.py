"""What the user asks for: an experiment, its grid and its cells."""
