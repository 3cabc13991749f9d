"""One module for each group of benchmark rows."""
