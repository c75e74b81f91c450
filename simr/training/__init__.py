"""The one training loop, its objectives, and `fit`, which puts them together."""
