"""Data sets, training and calibration. Needs the `train` extra."""
