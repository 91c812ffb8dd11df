"""Footage, labels, benchmark layouts, splits and generated scenes."""
