"""The parts of `placement.model.shapes`."""
