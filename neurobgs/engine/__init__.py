"""Runs a spiking graph: the event-driven engine, and the plain reference it is tested against."""
