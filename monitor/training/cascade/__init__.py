"""Trains a two-stage model from the directory of data sets."""
