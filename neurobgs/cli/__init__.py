"""The shell's thin layer over `neurobgs.api`."""
