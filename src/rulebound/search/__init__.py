"""Finding lists."""
