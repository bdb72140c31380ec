"""A learned list with its counts and its certificate, and the file that holds them."""
