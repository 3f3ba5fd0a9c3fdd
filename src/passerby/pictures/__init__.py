"""Rank sheets, training curves and drawn people."""
