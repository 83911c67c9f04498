"""Loads and calls other people's kernels. The command checks, times and reports them."""
