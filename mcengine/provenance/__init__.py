"""What a study's numbers rest on: its code, files and libraries."""
