"""Rank sheets, timelines, heat maps and charts."""
