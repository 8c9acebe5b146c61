"""View models, previews and actions for the review page."""
