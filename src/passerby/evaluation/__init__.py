"""A model's scores and threshold on a data set."""
