"""Where and how work runs: stored files, devices and torchrun."""
