"""Training of the second-stage eye classifier and its calibration."""
