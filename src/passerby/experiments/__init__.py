"""Data and a recipe to a scored model folder: train, adapt, ablate and export."""
