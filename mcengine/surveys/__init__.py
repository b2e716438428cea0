"""Real surveys: from a file or a DataFrame to estimates."""
