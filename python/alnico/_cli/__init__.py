"""The `alnico` command."""
