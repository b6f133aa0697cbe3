"""Mean as a Sum times 1/n, which is how ORT's CPU kernel computes it."""

import numpy as np
from onnx import TensorProto

from placement.remedies.editor import Replacement

DONE = "Rewrote {nodes} as a sum"


def rewrite(new: Replacement) -> None:
    new.need_opset(7)
    terms = new.node.input
    if (dtype := new.scope.dtype(terms[0])).itemsize >= 4:
        new.last("Mul", new.op("Sum", *terms), new.constant(1 / len(terms), dtype))
        return
    # A sum of 16-bit floats can overflow where their mean does not.
    total = new.op("Sum", *(new.op("Cast", term, to=TensorProto.FLOAT) for term in terms))
    mean = new.op("Mul", total, new.constant(1 / len(terms), np.float32))
    new.last("Cast", mean, to=new.scope.info(terms[0]).elem_type)
