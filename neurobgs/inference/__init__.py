"""Frame in, mask out, on any back end."""
