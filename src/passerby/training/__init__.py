"""Recipes, batches, losses and the one training loop."""

import passerby.models  # noqa: F401  (names the missing extra before anything imports torch)
