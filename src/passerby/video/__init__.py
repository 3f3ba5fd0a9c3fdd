"""Frames to boxes to tracks."""
