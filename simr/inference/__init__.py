"""Fields from readings: a trained model with its checks, and assimilation."""
