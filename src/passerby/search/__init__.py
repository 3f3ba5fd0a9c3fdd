"""A query to results, over a folder or a gallery, and the files that show them."""
