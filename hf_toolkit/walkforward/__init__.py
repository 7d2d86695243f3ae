"""Folds, calibration, and the job that walks through them."""
