"""Calibration, summaries, plots, video and export of trained agents."""
