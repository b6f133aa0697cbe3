"""The commands that advice suggests. Each repeats the flags without which it would differ."""

from collections.abc import Iterator, Mapping, Sequence

from placement import providers
from placement.common import shell
from placement.record import Dimension, Record

_SIZES = ("dim", "shape")
_REPEATED = (
    *("provider-option", "session-option", *_SIZES, "inputs", "value", "initializer"),
    *("opt-level", "python", "ort", "plugin", "custom-ops"),
)
# `run` gives a shape for every input, and a decoder has dozens.
_MOST_SHAPES = 6


def model_argument(record: Record) -> str:
    return shell.quote(record.model.path or record.model.name) if record.model else "MODEL"


def fix_command(record: Record, flag: str | None = None, freeze: bool = False) -> str:
    """`freeze` also fixes the inputs' sizes, at those that this record assumes."""
    names = [provider.name for provider in record.providers]
    words = [flag] if flag else []
    if freeze:
        words += ["--freeze-dims", *_size_flags(record)]
    if tuple(names) != providers.DEFAULT_ORDER:
        words += _provider_flags(names)
    words += _repeated_flags(record, names, _SIZES if freeze else ())
    # fix does not overwrite its input.
    again = record.model and record.model.name.lower() == "fixed.onnx"
    output = "fixed-2.onnx" if again else "fixed.onnx"
    return _command("fix", record, [*words, "--output-model", output])


def compare_command(record: Record, names: Sequence[str], others: Sequence[str]) -> str:
    words = [*_provider_flags(names), *_provider_flags(others or [providers.CPU])]
    return _command("compare", record, [*words, *_repeated_flags(record, names, ["ort"])])


def _command(name: str, record: Record, words: Sequence[str]) -> str:
    return " ".join(["placement", name, model_argument(record), *map(shell.quote, words)])


def _provider_flags(names: Sequence[str]) -> list[str]:
    return ["--providers", ",".join(map(providers.short_name, names))]


def _repeated_flags(record: Record, names: Sequence[str], without: Sequence[str]) -> Iterator[str]:
    for flag in (flag for flag in _REPEATED if flag not in without):
        given = record.options.get(flag) or []
        values = given if isinstance(given, list) else [given]
        if flag == "provider-option":
            values = [value for value in values if _is_repeatable(value, names)]
        elif flag == "shape":
            dynamic = record.model.dynamic_inputs if record.model else {}
            values = [value for value in values if value.rpartition(":")[0] in dynamic]
            values = values if len(values) <= _MOST_SHAPES else []
        elif flag == "opt-level" and given == "all":
            continue
        for value in values:
            yield from (f"--{flag}", str(value))


def _is_repeatable(option: str, names: Sequence[str]) -> bool:
    """A cache moves no node, and may be a private one that is gone by then."""
    short, _, key = option.partition("=")[0].partition(".")
    return short in map(providers.short_name, names) and "cache" not in key.lower()


def _is_name(size: Dimension) -> bool:
    return isinstance(size, str) and size.isidentifier() and size != "None"


def _size_flags(record: Record) -> Iterator[str]:
    assumed = {entry.name: entry.shape for entry in record.inputs}
    dynamic: Mapping[str, list[Dimension] | None] = (
        record.model.dynamic_inputs if record.model else {}
    )
    flags = []
    for name, shape in dynamic.items():
        blanks = [size if isinstance(size, int) else "N" for size in shape or [None]]
        sizes = assumed.get(name) or blanks
        if shape and all(isinstance(size, int) or _is_name(size) for size in shape):
            pairs = zip(shape, sizes, strict=False)
            flags += [("--dim", f"{dim}={size}") for dim, size in pairs if _is_name(dim)]
        else:
            flags.append(("--shape", f"{name}:{'x'.join(map(str, sizes))}"))
    for pair in dict.fromkeys(flags):
        yield from pair
