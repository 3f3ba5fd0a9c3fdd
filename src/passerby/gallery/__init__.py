"""Stored sightings: add, search, erase."""
