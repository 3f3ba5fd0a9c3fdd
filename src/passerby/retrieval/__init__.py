"""Ranking and scoring vectors, in bounded memory."""
