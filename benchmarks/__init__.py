"""Each figure is a ratio against its peer in the same run. docs/performance.md has the method and the results."""
