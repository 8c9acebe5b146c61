"""Conversion of a SigLIP 2 checkpoint to the files that `encoders` loads."""

import math
import shutil
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from albumd.errors import ModelError
from albumd.vision.arrays import Array
from albumd.vision.embeddings.checkpoint import TowerConfig, get_tensor_shape, read_checkpoint_config, read_tensor
from albumd.vision.embeddings.encoders import ImageEncoder, TextEncoder
from albumd.vision.embeddings.files import TEXT_NETWORK_FILE, TOKEN_TABLE_FILE, TOKENIZER_FILE, get_image_stage_path
from albumd.vision.embeddings.transformer import TransformerGraph
from albumd.vision.embeddings.vectors import build_record_dtype, quantise_rows

# Maps a depth, as a fraction of the layers, to the fraction of the patch tokens that remain after its attention.
# Merging in the first two layers costs more accuracy for the same speed.
MERGE_SCHEDULE = {2 / 12: 0.87, 4 / 12: 0.72, 6 / 12: 0.6, 8 / 12: 0.5}
TOKEN_BATCH_SIZE = 8192


def convert_checkpoint(source_directory: Path, model_directory: Path) -> tuple[float, float]:
    """Write the converted model to `model_directory`, and check that both of its encoders run.

    Returns:
        The scale and the bias that map a cosine to a logit.

    Raises:
        ModelError: The checkpoint is corrupt, or has another architecture. The message is the reason.
        OSError: A file cannot be read or written.
    """
    config = read_checkpoint_config(source_directory)
    try:
        log_scale, bias = (read_tensor(source_directory, name).item() for name in ("logit_scale", "logit_bias"))
        shutil.copyfile(source_directory / TOKENIZER_FILE, model_directory / TOKENIZER_FILE)
        convert_image_tower(source_directory, model_directory, config.vision_config)
        _convert_text_tower(source_directory, model_directory, config.text_config)
        _convert_token_table(source_directory, model_directory)
        image_vector = ImageEncoder(model_directory).embed_image(np.zeros((8, 8, 3), np.uint8))
        similarity = image_vector @ TextEncoder(model_directory).embed_text("a photo")
    except OSError, MemoryError:
        raise
    except Exception as error:  # The errors of safetensors and ONNX Runtime have no narrower base class.
        raise ModelError(str(error)) from error
    if not np.isfinite(similarity):
        raise ModelError("its embeddings are not finite")
    return math.exp(log_scale), bias


def convert_image_tower(
    source_directory: Path,
    model_directory: Path,
    config: TowerConfig,
    *,
    is_quantised: bool = True,
    merge_schedule: Mapping[float, float] = MERGE_SCHEDULE,
) -> None:
    """Write the image network as one stage per merge, plus one. The keyword arguments exist for benchmarks.

    A stage takes tokens, which at first are flattened patches, and the logarithm of each token's patch count. Every
    stage but the last ends after an attention layer, and has the outputs that `token_merging.merge_tokens` takes.
    """

    def read_weights(name: str) -> Array:
        return read_tensor(source_directory, f"vision_model.{name}")

    def create_stage(token_count: int, input_size: int) -> tuple[TransformerGraph, str, str]:
        graph = TransformerGraph(read_weights, config, is_quantised=is_quantised)
        return graph, graph.add_input("tokens", token_count, input_size), graph.add_input("log_sizes", token_count)

    positions = read_weights("embeddings.position_embedding.weight")
    patch_count, channel_count = positions.shape
    token_counts = {
        round(depth * config.num_hidden_layers): round(fraction * patch_count)
        for depth, fraction in merge_schedule.items()
    }
    patch_weights = read_weights("embeddings.patch_embedding.weight").transpose(0, 2, 3, 1).reshape(channel_count, -1)
    graph, patches, key_bias = create_stage(patch_count, patch_weights.shape[1])
    tokens = graph.add_projection(patches, patch_weights, read_weights("embeddings.patch_embedding.bias") + positions)
    stage_index = 0
    for layer_index in range(config.num_hidden_layers):
        module = f"encoder.layers.{layer_index}"
        tokens, keys, probabilities = graph.add_attention_block(tokens, module, key_bias)
        if token_count := token_counts.get(layer_index):
            normalised = graph.add_layer_norm(tokens, f"{module}.layer_norm2")
            graph.save_model(
                get_image_stage_path(model_directory, stage_index), tokens, normalised, keys, probabilities
            )
            stage_index += 1
            graph, tokens, key_bias = create_stage(token_count, channel_count)
        tokens = graph.add_mlp_block(tokens, module)
    output = graph.add_attention_pooling(graph.add_layer_norm(tokens, "post_layernorm"), "head", key_bias)
    graph.save_model(get_image_stage_path(model_directory, stage_index), output)


def _convert_text_tower(source_directory: Path, model_directory: Path, config: TowerConfig) -> None:
    """Write the text network. Its input is the rows of the token table for a padded text."""

    def read_weights(name: str) -> Array:
        return read_tensor(source_directory, f"text_model.{name}")

    positions = read_weights("embeddings.position_embedding.weight")
    graph = TransformerGraph(read_weights, config, is_quantised=True)
    tokens = graph.add_node("Add", graph.add_input("tokens", *positions.shape), positions)
    for layer_index in range(config.num_hidden_layers):
        module = f"encoder.layers.{layer_index}"
        tokens = graph.add_attention_block(tokens, module).output
        if layer_index == config.num_hidden_layers - 1:  # Only the last position is pooled.
            tokens = graph.add_node("Gather", tokens, np.array([-1], np.int64))
        tokens = graph.add_mlp_block(tokens, module)
    output = graph.add_linear(graph.add_layer_norm(tokens, "final_layer_norm"), "head")
    graph.save_model(model_directory / TEXT_NETWORK_FILE, output)


def _convert_token_table(source_directory: Path, model_directory: Path) -> None:
    """Write the token embeddings as int8 rows, in batches because the float32 table is half of the checkpoint."""
    name = "text_model.embeddings.token_embedding.weight"
    row_count, channel_count = get_tensor_shape(source_directory, name)
    table = np.empty(row_count, build_record_dtype(channel_count))
    for start in range(0, row_count, TOKEN_BATCH_SIZE):
        rows = slice(start, min(start + TOKEN_BATCH_SIZE, row_count))
        table["values"][rows], table["scale"][rows] = quantise_rows(read_tensor(source_directory, name, rows))
    np.save(model_directory / TOKEN_TABLE_FILE, table)
