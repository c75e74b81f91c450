"""Where readings are taken, and what they say about the rest of the field."""

from simr.sensors.task import Domain, Quantity, Sensors, Task, add_noise, rms

__all__ = ["Domain", "Quantity", "Sensors", "Task", "add_noise", "rms"]
