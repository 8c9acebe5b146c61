"""The layers of a SigLIP transformer as ONNX nodes. Activations have the shape (tokens, channels)."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from albumd.vision.arrays import Array
from albumd.vision.embeddings.checkpoint import TowerConfig
from albumd.vision.embeddings.vectors import quantise_rows

OPSETS, IR_VERSION = {"": 21, "com.microsoft": 1}, 10
# Without VNNI, x86 adds two uint8 × int8 products in 16 bits. Larger weights would saturate that sum.
MAX_WEIGHT_LEVEL = 64
ACTIVATION_SCALE, ACTIVATION_ZERO_POINT = np.array(1 / 127, np.float32), np.array(128, np.uint8)


class Attention(NamedTuple):
    """The tensors of one attention layer."""

    output: str
    keys: str
    probabilities: str
    """Shape (heads, queries, keys)."""


class TransformerGraph:
    """A model builder. Tensors are identified by name, and `module` arguments name a module of the checkpoint."""

    def __init__(self, read_weights: Callable[[str], Array], config: TowerConfig, *, is_quantised: bool) -> None:
        self._read_weights = read_weights
        self._config = config
        self._is_quantised = is_quantised
        opsets = [helper.make_opsetid(domain, version) for domain, version in OPSETS.items()]
        self._model = helper.make_model(onnx.GraphProto(name="siglip"), opset_imports=opsets, ir_version=IR_VERSION)
        self._graph = self._model.graph

    def add_input(self, name: str, *shape: int) -> str:
        """Add a float32 input, and return `name`."""
        self._graph.input.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
        return name

    def add_node(self, operator: str, *inputs: str | Array, **attributes: Any) -> str:
        """Add a node and return its output. Arrays in `inputs` become constants."""
        names = [item if isinstance(item, str) else self._add_constant(item) for item in inputs]
        output = f"node_{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def add_projection(self, tensor: str, weights: Array, bias: Array) -> str:
        """Add `tensor @ weights.T + bias`.

        Each token is quantised with its own scale, because a few tokens have far larger activations than the rest.
        ONNX Runtime merges the identical nodes that result when several projections read one tensor.
        """
        if not self._is_quantised:
            return self.add_node("Add", self.add_node("MatMul", tensor, weights.T), bias)
        token_scales = self.add_node("ReduceMax", self.add_node("Abs", tensor), np.array([-1], np.int64))
        scaled = self.add_node("Div", tensor, token_scales)
        levels = self.add_node("QuantizeLinear", scaled, ACTIVATION_SCALE, ACTIVATION_ZERO_POINT)
        weight_levels, weight_scales = quantise_rows(weights, MAX_WEIGHT_LEVEL)
        operands = weight_levels.T, ACTIVATION_SCALE, weight_scales, ACTIVATION_ZERO_POINT
        product = self.add_node("MatMulIntegerToFloat", levels, *operands, domain="com.microsoft")
        return self.add_node("Add", self.add_node("Mul", product, token_scales), bias)

    def add_linear(self, tensor: str, module: str) -> str:
        """Apply the linear layer `module`."""
        return self.add_projection(tensor, *self._read_parameters(module))

    def add_layer_norm(self, tensor: str, module: str) -> str:
        """Apply the layer normalisation `module`."""
        epsilon = self._config.layer_norm_eps
        return self.add_node("LayerNormalization", tensor, *self._read_parameters(module), epsilon=epsilon)

    def add_mlp_block(self, tensor: str, module: str, norm_name: str = "layer_norm2") -> str:
        """Apply the perceptron of `module`, with its normalisation and residual connection."""
        hidden = self.add_linear(self.add_layer_norm(tensor, f"{module}.{norm_name}"), f"{module}.mlp.fc1")
        hidden = self.add_node("FastGelu", hidden, domain="com.microsoft")
        return self.add_node("Add", tensor, self.add_linear(hidden, f"{module}.mlp.fc2"))

    def add_attention_block(self, tensor: str, module: str, key_bias: str | None = None) -> Attention:
        """Apply the self-attention of the encoder layer `module`, with its normalisation and residual connection."""
        normalised = self.add_layer_norm(tensor, f"{module}.layer_norm1")
        queries, keys, values = (self.add_linear(normalised, f"{module}.self_attn.{name}_proj") for name in "qkv")
        attention = self._add_attention(queries, keys, values, key_bias, f"{module}.self_attn")
        return attention._replace(output=self.add_node("Add", tensor, attention.output))

    def add_attention_pooling(self, tensor: str, module: str, key_bias: str) -> str:
        """Reduce `tensor` to one token with the learned query of the pooling head `module`."""
        weights = np.split(self._read_weights(f"{module}.attention.in_proj_weight"), 3)
        biases = np.split(self._read_weights(f"{module}.attention.in_proj_bias"), 3)
        query = self._add_constant(self._read_weights(f"{module}.probe")[0] @ weights[0].T + biases[0])
        keys, values = (self.add_projection(tensor, weights[index], biases[index]) for index in (1, 2))
        pooled = self._add_attention(query, keys, values, key_bias, f"{module}.attention").output
        return self.add_mlp_block(pooled, module, "layernorm")

    def save_model(self, path: Path, *outputs: str) -> None:
        """Write the model to `path`, with the tensors `outputs` as its outputs."""
        self._graph.output.extend(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs)
        path.write_bytes(self._model.SerializeToString())

    def _add_attention(self, queries: str, keys: str, values: str, key_bias: str | None, module: str) -> Attention:
        output_weights, output_bias = self._read_parameters(f"{module}.out_proj")
        head_count = self._config.num_attention_heads

        def split_heads(tensor: str, *axes: int) -> str:
            heads = self.add_node("Reshape", tensor, np.array([0, head_count, -1], np.int64))
            return self.add_node("Transpose", heads, perm=axes)

        logits = self.add_node("MatMul", split_heads(queries, 1, 0, 2), split_heads(keys, 1, 2, 0))
        logits = self.add_node("Mul", logits, np.array((len(output_bias) / head_count) ** -0.5, np.float32))
        probabilities = self.add_node("Softmax", self.add_node("Add", logits, key_bias) if key_bias else logits)
        heads = self.add_node("MatMul", probabilities, split_heads(values, 1, 0, 2))
        output = self.add_node("Flatten", self.add_node("Transpose", heads, perm=(1, 0, 2)))
        return Attention(self.add_projection(output, output_weights, output_bias), keys, probabilities)

    def _read_parameters(self, module: str) -> tuple[Array, Array]:
        return self._read_weights(f"{module}.weight"), self._read_weights(f"{module}.bias")

    def _add_constant(self, values: Array) -> str:
        name = f"constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(values, name))
        return name
