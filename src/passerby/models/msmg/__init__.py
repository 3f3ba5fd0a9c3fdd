"""MSMG-Net: Electronics 2023, 12(8), 1869."""
