"""What a user asks for: a study, a grid and its cells."""
