"""MHDNet: Electronics 2024, 13(8), 1435."""
