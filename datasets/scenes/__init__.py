"""Generated scenes with exact labels: for the built-in model, the demo and tests."""

from neurobgs.datasets.scenes.demo import write_demo_clip

__all__ = ["write_demo_clip"]
