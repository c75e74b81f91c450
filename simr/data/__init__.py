"""Simulation, and the data sets that it makes."""

from simr.data.snapshots import SimulatedFields, Snapshots, frozen_test_set

__all__ = ["SimulatedFields", "Snapshots", "frozen_test_set"]
