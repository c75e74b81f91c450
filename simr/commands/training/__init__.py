"""The parts of `simr train`: the data, its task, the models to start from, and the contest."""
