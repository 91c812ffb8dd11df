"""MBS-Net."""
