"""Opens an ONNX file, chooses its inputs and outputs, and translates what lies between them."""

from __future__ import annotations

import contextlib
import copy
import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnx.inliner

from fusegrad.files import Refusal
from fusegrad.importer.draws import without_draws
from fusegrad.importer.elementwise import cast
from fusegrad.importer.exporters import restore_parameters
from fusegrad.importer.expressions import in_order, members_in, without_repeats
from fusegrad.importer.graph import Reader, described, needed
from fusegrad.importer.values import Code, Tensor, checked_shape, element_of, stored, template


@dataclass
class Model:
    inputs: list[tuple[str, Tensor, Code]]  # a name, its value, and the argument that gives it
    outputs: list[tuple[str, Tensor]]
    results: list[Code]  # the outputs as flat vectors, without repeated expressions


def type_of_input(given: onnx.ValueInfoProto) -> np.dtype:
    return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(given.type.tensor_type.elem_type))


def symbols_of(given: onnx.ValueInfoProto) -> list[str | None]:
    """The name of each axis that is dynamic. One that has none is known by its number."""
    return [
        None if it.dim_value > 0 else it.dim_param or f"{given.name}:{axis}"
        for axis, it in enumerate(given.type.tensor_type.shape.dim)
    ]


def input_of(given: onnx.ValueInfoProto, extents: dict[str, int]) -> tuple[str, Tensor, Code]:
    kind = given.type.tensor_type
    if not kind.HasField("shape") or not kind.elem_type:
        raise Refusal(f"the input {given.name!r} is no tensor with a stated shape")
    shape = checked_shape(
        extents.get(symbol, 1) if symbol else it.dim_value
        for it, symbol in zip(kind.shape.dim, symbols_of(given), strict=True)
    )
    element = element_of(type_of_input(given))
    tensor = Tensor(argument := Code(""), shape, element)
    return given.name, cast(tensor, element, always=element == "fg::Index"), argument


def opened(path: Path) -> tuple[onnx.ModelProto, int]:
    """With its opset."""
    data = path.read_bytes()
    if data.startswith(b"version https://git-lfs"):
        raise Refusal("it is a Git LFS pointer; fetch the file itself with `git lfs pull`")
    try:
        model = onnx.load_model_from_string(data)
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
        versions = {it.version for it in model.opset_import if it.domain in ("", "ai.onnx")}
        (opset,) = versions or {it.version for it in model.opset_import}
    except Exception:
        raise Refusal("it is no whole ONNX file; PyTorch's own take `fusegrad convert`") from None
    return model, opset


def with_outputs(whole: onnx.ModelProto, names: list[str]) -> onnx.ModelProto:
    """A copy with only those outputs, and the inputs that they need; or with all."""
    model = copy.deepcopy(whole)
    if not names:
        return model
    graph, outputs = model.graph, {it.name: it for it in whole.graph.output}
    if unknown := [name for name in names if name not in outputs]:
        raise Refusal(f"it has no output {unknown[0]!r}, but {list(outputs)}")
    del graph.output[:]
    graph.output.extend(outputs[name] for name in dict.fromkeys(names))
    read, inputs = needed(graph)[1], inputs_of(whole.graph)
    del graph.input[:]
    graph.input.extend([it for it in inputs if it.name in read] or inputs[:1])
    return model


def inputs_of(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    weights = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in weights]


def translated(
    model: onnx.ModelProto, reader: Reader, extents: dict[str, int], untie: bool
) -> Model:
    given = inputs_of(model.graph)
    symbols = {symbol for value in given for symbol in symbols_of(value) if symbol}
    if not given or not model.graph.output:
        raise Refusal("it has no input or no output")
    if silent := [node for node in model.graph.node if not node.output]:
        raise Refusal(f"{described(silent[0])}, has no output")
    inputs = [input_of(value, extents) for value in given]
    arrays = reader.arrays_of(model.graph)
    restore_parameters(model, arrays)

    def lifted(output: Tensor) -> Tensor:
        """One that depends on no input would stay an expression on the members."""
        needs = set(in_order([output.code]))
        if needs.intersection(argument for _, _, argument in inputs):
            return output
        zeros = template("Vec", output.size, element=output.element)
        code = Code(f"fg::lift($0, {zeros}{{}}) + $1", (inputs[0][2], output.flat()), is_infix=True)
        return Tensor(code, output.shape, output.element)

    def run() -> Model:
        reader.values = {name: tensor for name, tensor, _ in inputs}
        reader.types = {value.name: type_of_input(value) for value in given}
        outputs = [lifted(stored(it)) for it in reader.run(model.graph, arrays)]
        named = list(zip((it.name for it in model.graph.output), outputs, strict=True))
        return Model(inputs, named, without_repeats([tensor.flat() for tensor in outputs]))

    result = run()
    if not untie and reader.ties.find(members_in(result.results)):
        shared = f"layers share {reader.ties.shared_names()}"
        try:
            result = run()
        except Refusal as refusal:
            raise Refusal(
                f"{shared}, which cannot stay one weight for {refusal}. --untie gives each a copy, "
                "which computes the same but trains apart"
            ) from None
        print(f"{shared}; each is one member")
    if any(it.name in ("float16", "bfloat16") for it in reader.types.values()):
        print("half precision becomes float, and is not rounded")
    for symbol in sorted(symbols - extents.keys()):
        print(f"the axis {symbol!r} is taken as 1; --dim gives another extent")
    return result


def read_model(
    path: Path, extents: dict[str, int], untie: bool, outputs: list[str], deterministic: bool
) -> Model:
    whole, opset = opened(path)
    whole = without_draws(whole) if deterministic else whole
    symbols = {symbol for value in inputs_of(whole.graph) for symbol in symbols_of(value) if symbol}
    if unknown := extents.keys() - symbols:
        raise Refusal(f"it has no symbolic axis {min(unknown)!r}, but {sorted(symbols)}")

    def imports(model: onnx.ModelProto, names: list[str]) -> bool:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(Refusal):
            translated(with_outputs(model, names), Reader(path.parent, opset), extents, untie)
            return True
        return False

    model = with_outputs(whole, outputs)
    try:
        return translated(model, Reader(path.parent, opset), extents, untie)
    except Refusal as refusal:
        said, names = [str(refusal)], [it.name for it in whole.graph.output]
        if (likeliest := without_draws(whole)) != whole and imports(likeliest, outputs):
            said.append("With --deterministic it would import, taking each draw's likeliest value")
        if len(names) > 1 and (able := [name for name in names if imports(whole, [name])]):
            said.append(f"The outputs {able} would import; choose with --output")
        raise Refusal(". ".join(said)) from None
