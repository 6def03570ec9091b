"""Measures a model on labelled posts."""
