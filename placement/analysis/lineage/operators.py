"""What ORT's optimisers do with each kind of operator."""

import re

from placement.model.graph import Node, schema_of

COPIES = frozenset({"MemcpyFromHost", "MemcpyToHost"})
# What ORT adds around a kernel to change a tensor's memory, layout or type.
ADAPTERS = COPIES | {
    "ReorderInput",
    "ReorderOutput",
    "Transpose",
    "Reshape",
    "Squeeze",
    "Unsqueeze",
    "Cast",
    "QuantizeLinear",
    "DequantizeLinear",
}
NO_OPS = frozenset({"Identity", "Dropout"})
SHAPE_READERS = frozenset({"Shape", "Size"})
RANDOM = frozenset(
    {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
    | {"Multinomial", "Bernoulli"}
)

_ARITHMETIC = frozenset({"Add", "Sub", "Mul", "Div"})
# Dropped when they change nothing: a cast to the same type, a full slice, adding zero.
_MAY_BE_IDLE = _ARITHMETIC | {"Cast", "CastLike", "Expand", "Slice", "Concat"}
_MAY_BE_IDLE |= {"QuantizeLinear", "DequantizeLinear"}
_WITH_EPILOGUE = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_EPILOGUES = NO_OPS | {"BatchNormalization", "Add", "Sum", "Mul", "QuantizeLinear"}
_EPILOGUES |= {"Relu", "Clip", "LeakyRelu", "Sigmoid", "Tanh", "HardSigmoid", "HardSwish"}
_TAKES_TRANSPOSES = re.compile("Fused.*MatMul|Gemm|Attention|Transpose$|Rotary")
_VARIANT = re.compile("^(Nhwc)?(Fused)?(QLinear)?")


def same_kind(kernel_op: str, node_op: str) -> bool:
    """Conv, FusedConv, NhwcFusedConv and QLinearConv are one kind."""
    return kernel_op == node_op or _VARIANT.sub("", kernel_op) == node_op


def may_follow_inside(kernel_op: str, op: str) -> bool:
    """Can the kernel have taken in this operator from behind its main one?"""
    if any(same_kind(kernel_op, main) for main in _WITH_EPILOGUE):
        return op in _EPILOGUES
    return op == "QuantizeLinear"


def vanished(op: str, kernel_op: str, kernel_is_plain: bool) -> bool:
    """Was a node between a kernel's inputs and outputs dropped, rather than fused into it?

    A plain kernel has the operator of one of the nodes there.
    """
    if op == kernel_op:
        return False
    if op == "Transpose":
        return not _TAKES_TRANSPOSES.search(kernel_op)
    if op in NO_OPS:
        return True
    absorbs_arithmetic = kernel_op in ("Conv", "ConvTranspose", "Gemm", "Div")
    return kernel_is_plain and op in _MAY_BE_IDLE and not (absorbs_arithmetic and op in _ARITHMETIC)


def is_function(node: Node) -> bool:
    """Does ONNX define the operator by a body, which ORT runs when it has no kernel?"""
    schema = schema_of(node.op, node.domain, node.version)
    return any(
        getattr(schema, kind, False) for kind in ("has_function", "has_context_dependent_function")
    )
