"""Commands that train and evaluate the models in models/. This package is not installed."""
