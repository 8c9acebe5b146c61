"""Scene similarity between photos and identity similarity between faces."""
