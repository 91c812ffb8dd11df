"""Trained network to graph, and graph to each export."""
