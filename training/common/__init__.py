"""Datasets, augmentation, boosting and export code shared by the training commands."""
