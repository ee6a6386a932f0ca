"""`alnico check`: a self-test of a device, whose report belongs in a bug report."""
