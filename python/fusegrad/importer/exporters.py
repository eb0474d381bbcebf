"""Gives each parameter of the exported model one initializer of its own.

Exporters store equal weights once, such as those of fresh norms, and store a weight again where
they have transposed it. That computes the same, but would train as another model. Where the file
has no notes that settle it, the choice is printed.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable

import numpy as np
import onnx

ANONYMOUS = re.compile(r"onnx::\w+|val_\d+")  # PyTorch's names for what it has folded
LAYERS = {"Conv", "Gemm", "GRU", "LSTM", "MatMul"}
NORMS = {"BatchNormalization", "LayerNormalization", "RMSNormalization"}


def note(item: onnx.NodeProto | onnx.GraphProto, key: str) -> str:
    return next((it.value for it in item.metadata_props if it.key.endswith(key)), "")


def is_fresh(array: np.ndarray) -> bool:
    """As initialisers fill them: equal values of this kind say nothing about a tie."""
    first = array.flat[0]
    return bool((array == first).all()) and (array.size > 1 or first in (0, 1))


def module_of(node: onnx.NodeProto) -> str:
    if scopes := re.findall(r"'([^']*)'", note(node, "name_scopes")):
        return scopes[max(len(scopes) - 2, 0)]
    return node.name.rpartition("/")[0] or node.name


def is_later_call(node: onnx.NodeProto, first: onnx.NodeProto) -> bool:
    """The TorchScript exporter names a module's later calls /fc_1/, /fc_2/ and so on."""
    ours, theirs = (it.name.split("/")[:-1] for it in (node, first))
    return len(ours) == len(theirs) and all(
        re.fullmatch(rf"{re.escape(other)}(_\d+)?", own)
        for own, other in zip(ours, theirs, strict=True)
    )


class Restorer:
    def __init__(self, graph: onnx.GraphProto, arrays: dict[str, np.ndarray]) -> None:
        self.graph, self.arrays = graph, arrays
        self.taken = {*arrays, *(name for node in graph.node for name in node.output)}
        self.taken.update(value.name for value in graph.input)
        signature = note(graph, "graph_signature")
        self.targets = dict(
            re.findall(r"^(\w+): (?:PARAMETER|BUFFER) target='(.*?)'", signature, re.M)
        )
        self.readers: dict[str, onnx.NodeProto] = {
            name: node for node in graph.node for name in node.input
        }
        products = {node.output[0] for node in graph.node if node.op_type in LAYERS}
        self.sums = {  # of a product and its bias
            node.output[0]
            for node in graph.node
            if node.op_type == "Add" and products & {*node.input}
        }
        self.added: list[onnx.NodeProto] = []

    def weights_of(self, node: onnx.NodeProto) -> list[int]:
        """Their places among its inputs. A recurrent layer's first state is none."""
        names = node.input[:4] if node.op_type in LAYERS else node.input
        return [
            place
            for place, name in enumerate(names)
            if (array := self.arrays.get(name)) is not None
            and array.dtype.kind not in "iubOSU"
            and array.ndim * array.size > 0
        ]

    def free_name(self, wish: str) -> str:
        name, number = wish, 1
        while name in self.taken:
            name = f"copy{(number := number + 1)}.{wish}"
        self.taken.add(name)
        return name

    def copy_aliases(self, is_pytorch: bool) -> None:
        """The TorchScript exporter gives the second of two equal weights by an Identity."""
        for node in list(self.graph.node):
            if node.op_type == "Identity" and node.input[:1] and node.input[0] in self.arrays:
                if is_pytorch or node.output[0].endswith((".weight", ".bias")):
                    self.arrays[node.output[0]] = self.arrays[node.input[0]]
                    self.graph.node.remove(node)

    def parameters_of(self, node: onnx.NodeProto) -> list[str]:
        """Their names in PyTorch, if torch.export has noted them."""
        arguments = re.findall(r"%(\w+)", note(node, "fx_node"))
        return [self.targets[it] for it in arguments if it in self.targets]

    def restore_biases(self) -> None:
        """The optimiser of torch.export drops a bias of zeros."""
        for node in self.graph.node:
            given = self.parameters_of(node)
            if node.op_type == "Gemm" and len(given) == len(node.input) == 2:
                if self.weights_of(node) == [1] and given[1].endswith("bias"):
                    weight = self.arrays[node.input[1]]
                    is_turned = any(it.name == "transB" and it.i for it in node.attribute)
                    node.input.append(self.free_name(given[1]))
                    self.arrays[node.input[2]] = np.zeros_like(
                        weight[:, 0] if is_turned else weight[0]
                    )

    def owner(self, node: onnx.NodeProto, place: int) -> Hashable:
        """What tells its parameter from others. None stands for the initializer."""
        given, places = self.parameters_of(node), self.weights_of(node)
        if given and node.op_type not in ("GRU", "LSTM"):
            if len(given) == len(places) or node.op_type in LAYERS and len(given) > len(places):
                return given[places.index(place)]
            if node.op_type == "Add":  # the second half of a linear layer
                return given[-1]
        if given:
            return (*given, place, *(node.input[it] for it in places))
        name = node.input[place]
        is_layer = node.op_type in LAYERS | NORMS or node.output[0] in self.sums
        is_weight = is_layer or name.endswith(("weight", "bias"))
        return (module_of(node),) if is_weight and is_fresh(self.arrays[name]) else None

    def separate_by_owners(self) -> None:
        uses: dict[str, dict[Hashable, list[tuple[onnx.NodeProto, int]]]] = defaultdict(dict)
        for node in self.graph.node:
            for place in self.weights_of(node):
                uses[node.input[place]].setdefault(self.owner(node, place), []).append(
                    (node, place)
                )
        homes: dict[Hashable, str] = {name: name for name in uses if name in uses[name]}
        for name, owners in uses.items():
            keeper = next(it for it in [name, None, *owners] if it in owners)
            is_misnamed = len(owners) > 1 and ANONYMOUS.fullmatch(name)
            for owner, places in owners.items():
                is_parameter = isinstance(owner, str)
                own = self.derived(name, homes[owner]) if owner in homes else None
                if own is None and owner == keeper and not (is_parameter and is_misnamed):
                    own = name
                elif own is None:
                    module = module_of(places[0][0])
                    own = self.free_name(
                        str(owner) if is_parameter else f"{module}.{re.split('[./]', name)[-1]}"
                    )
                    self.arrays[own] = self.arrays[name]
                    if not is_parameter:
                        print(f"{module!r} gets its own copy of {name!r}, which looks untrained")
                if is_parameter:
                    homes.setdefault(owner, own)
                for node, place in places:
                    node.input[place] = own

    def transposed(self, source: str) -> str:
        turned = self.free_name(f"{source}.T")
        self.added.append(onnx.helper.make_node("Transpose", [source], [turned]))
        return turned

    def derived(self, name: str, source: str) -> str | None:
        """A name for those values, taken from `source` if it has them, perhaps transposed."""
        array, other = self.arrays[name], self.arrays[source]
        if np.array_equal(array, other):
            return source
        return (
            self.transposed(source) if array.ndim == 2 and np.array_equal(array, other.T) else None
        )

    def bias_of(self, product: onnx.NodeProto) -> str | None:
        after = self.readers.get(product.output[0])
        if product.op_type != "MatMul" or after is None or after.op_type != "Add":
            return None
        return next((after.input[place] for place in self.weights_of(after)), None)

    def is_tied(self, node: onnx.NodeProto, first: onnx.NodeProto) -> bool:
        """Of two layers with equal weights. A deep copy would have an equal bias of its own."""
        ours, theirs = self.bias_of(node), self.bias_of(first)
        if ours is None or theirs is None:
            return ours != theirs or is_later_call(node, first)
        return ours == theirs or not np.array_equal(self.arrays[ours], self.arrays[theirs])

    def join_folded_layers(self) -> None:
        """The TorchScript exporter folds the weights anew for each call, and drops their names."""
        alike: dict[Hashable, list[onnx.NodeProto]] = defaultdict(list)
        for node in self.graph.node:
            places = self.weights_of(node) if node.op_type in LAYERS else []
            if not places or not all(ANONYMOUS.fullmatch(node.input[it]) for it in places):
                continue
            arrays = [self.arrays[node.input[it]] for it in places]
            earlier = alike[node.op_type, *places, *((it.shape, it.tobytes()) for it in arrays)]
            first = next((it for it in earlier if self.is_tied(node, it)), None)
            if earlier:
                pair = f"{(first or earlier[0]).name!r} and {node.name!r} have equal weights"
                print(f"{pair}, which are taken as {'tied' if first else 'copies'}")
            if first is None:
                earlier.append(node)
                continue
            for place in places:
                node.input[place] = first.input[place]

    def join_transposed(self) -> None:
        """A folded matrix that is a named one transposed, as in a head tied to an embedding."""
        named = [
            name
            for name, array in self.arrays.items()
            if array.ndim == 2
            and array.size
            and not ANONYMOUS.fullmatch(name)
            and not is_fresh(array)
        ]
        for node in self.graph.node:
            for place in self.weights_of(node) if node.op_type == "MatMul" else []:
                name = node.input[place]
                if ANONYMOUS.fullmatch(name) and not isinstance(self.owner(node, place), str):
                    turned = self.arrays[name].T
                    sources = [it for it in named if np.array_equal(self.arrays[it], turned)]
                    if len(sources) == 1:
                        print(f"{name!r} is {sources[0]!r} transposed, and is taken as tied to it")
                        node.input[place] = self.transposed(sources[0])


def restore_parameters(model: onnx.ModelProto, arrays: dict[str, np.ndarray]) -> None:
    """Changes the model's nodes, and adds to its initializers, which `arrays` holds."""
    restorer, nodes = Restorer(model.graph, arrays), model.graph.node
    is_pytorch = model.producer_name == "pytorch"
    is_torchscript = is_pytorch and not any(node.name.startswith("node_") for node in nodes)
    restorer.copy_aliases(is_torchscript)
    if is_torchscript:
        restorer.join_folded_layers()
    else:
        restorer.restore_biases()
        restorer.separate_by_owners()
    if is_pytorch:
        restorer.join_transposed()
    for node in restorer.added:
        nodes.insert(0, node)
