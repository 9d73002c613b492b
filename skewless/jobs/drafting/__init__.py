"""A first project, drafted from a user's own log. This is the one place where types are guessed from data."""
