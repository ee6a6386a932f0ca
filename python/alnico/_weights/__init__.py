"""Weight files and checkpoints."""
