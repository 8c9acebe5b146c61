"""Every rule and threshold that decides whether two faces are the same person, and the selection of donors."""
