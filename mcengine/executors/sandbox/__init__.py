"""A user's study in a child process, where it is watched and can do no harm."""
