"""One training driver, and what each network brings to it."""
