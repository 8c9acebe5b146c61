"""Training, calibration and evaluation of the two-stage eye state classifier."""
