"""Errors, files, pictures and the model manifest: what every other package shares."""
