"""The HTTP front end of the review page. Its logic is in `albumd.review`."""
