"""The published architectures beside baselines, on public data. See docs/architectures.md."""
