"""Readers of posts and rosters. Each reader of posts yields the same `Post`, or a `Dropped` in its place."""
