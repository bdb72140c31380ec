"""The jobs that a user asks for, each from start to end."""
