"""The library session, and the use cases that every front end calls."""
