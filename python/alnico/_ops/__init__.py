"""The functions on tensors, one module for each family of operations."""
