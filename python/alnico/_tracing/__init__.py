"""Turning Python functions into graphs: `jit`, gradients, control flow and variables."""
