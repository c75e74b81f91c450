"""The book's experiments: their settings, the published numbers, and the code that runs them."""
