"""The parts of `placement.model.inputs`."""
