"""The converted model, compared with a NumPy implementation of the checkpoint's architecture."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sentencepiece import SentencePieceProcessor

from albumd.vision.embeddings.checkpoint import read_checkpoint_config
from albumd.vision.embeddings.conversion import convert_checkpoint, convert_image_tower
from albumd.vision.embeddings.encoders import ImageEncoder, TextEncoder
from albumd.vision.embeddings.token_merging import merge_tokens
from albumd.vision.embeddings.vectors import compute_similarities, pack_vector, unpack_vectors
from tests.support import content_model as tiny

WEIGHTS = tiny.make_weights()
SIDE_PX = tiny.GRID_SIZE * tiny.PATCH_SIZE_PX
PIXELS = np.random.default_rng(1).integers(0, 256, (SIDE_PX, SIDE_PX, 3), np.uint8)


def apply_linear(tokens, module):
    return tokens @ WEIGHTS[f"{module}.weight"].reshape(-1, tokens.shape[1]).T + WEIGHTS[f"{module}.bias"]


def apply_norm(tokens, module):
    normalised = (tokens - tokens.mean(1, keepdims=True)) / np.sqrt(tokens.var(1, keepdims=True) + 1e-6)
    return normalised * WEIGHTS[f"{module}.weight"] + WEIGHTS[f"{module}.bias"]


def apply_attention(projections, module):
    heads = []
    for queries, keys, values in zip(*(np.hsplit(item, tiny.HEAD_COUNT) for item in projections), strict=True):
        scores = np.exp(queries @ keys.T / np.sqrt(keys.shape[1]))
        heads.append(scores / scores.sum(1, keepdims=True) @ values)
    return apply_linear(np.hstack(heads), f"{module}.out_proj")


def apply_mlp(tokens, module, norm_name):
    hidden = apply_linear(apply_norm(tokens, f"{module}.{norm_name}"), f"{module}.mlp.fc1")
    hidden *= (1 + np.tanh(np.sqrt(2 / np.pi) * (hidden + 0.044715 * hidden**3))) / 2
    return tokens + apply_linear(hidden, f"{module}.mlp.fc2")


def apply_encoder(tokens, tower):
    tokens = tokens + WEIGHTS[f"{tower}.embeddings.position_embedding.weight"]
    for index in range(tiny.LAYER_COUNT):
        module = f"{tower}.encoder.layers.{index}"
        normalised = apply_norm(tokens, f"{module}.layer_norm1")
        projections = [apply_linear(normalised, f"{module}.self_attn.{name}_proj") for name in "qkv"]
        tokens = apply_mlp(tokens + apply_attention(projections, f"{module}.self_attn"), module, "layer_norm2")
    return tokens


def compute_reference_image_vector(pixels):
    grid = (pixels / 127.5 - 1).reshape(tiny.GRID_SIZE, tiny.PATCH_SIZE_PX, tiny.GRID_SIZE, tiny.PATCH_SIZE_PX, 3)
    patches = grid.transpose(0, 2, 4, 1, 3).reshape(tiny.GRID_SIZE**2, -1)
    tokens = apply_encoder(apply_linear(patches, "vision_model.embeddings.patch_embedding"), "vision_model")
    tokens, head = apply_norm(tokens, "vision_model.post_layernorm"), "vision_model.head"
    weights, biases = (np.split(WEIGHTS[f"{head}.attention.in_proj_{name}"], 3) for name in ("weight", "bias"))
    inputs = WEIGHTS[f"{head}.probe"][0], tokens, tokens
    projections = [item @ weights[index].T + biases[index] for index, item in enumerate(inputs)]
    vector = apply_mlp(apply_attention(projections, f"{head}.attention"), head, "layernorm")[0]
    return vector / np.linalg.norm(vector)


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return tiny.write_checkpoint(tmp_path_factory.mktemp("checkpoint"))


@pytest.fixture(scope="module")
def model_directory(checkpoint, tmp_path_factory):
    directory = tmp_path_factory.mktemp("model")
    assert convert_checkpoint(checkpoint, directory) == pytest.approx((20, -23.5))
    return directory


@pytest.fixture(scope="module")
def text_encoder(model_directory):
    return TextEncoder(model_directory)


def test_float_image_network_equals_reference(checkpoint, tmp_path):
    config = read_checkpoint_config(checkpoint).vision_config
    convert_image_tower(checkpoint, tmp_path, config, is_quantised=False, merge_schedule={})
    assert ImageEncoder(tmp_path).embed_image(PIXELS) == pytest.approx(compute_reference_image_vector(PIXELS), abs=1e-4)


def test_quantised_and_merged_image_network_approximates_reference(model_directory):
    assert ImageEncoder(model_directory).embed_image(PIXELS) @ compute_reference_image_vector(PIXELS) > 0.98


def test_text_is_lower_cased_terminated_padded_and_pooled_at_last_position(checkpoint, text_encoder):
    token_ids = SentencePieceProcessor(str(checkpoint / "tokenizer.model")).encode("the dog")
    token_ids = [*token_ids, 1, *[0] * tiny.CONTEXT_LENGTH][: tiny.CONTEXT_LENGTH]
    tokens = apply_encoder(WEIGHTS["text_model.embeddings.token_embedding.weight"][token_ids], "text_model")
    expected = apply_linear(apply_norm(tokens, "text_model.final_layer_norm"), "text_model.head")[-1]
    assert text_encoder.embed_text(" The  DOG\n") @ expected / np.linalg.norm(expected) > 0.995


@given(text=st.text(st.characters(), max_size=200) | st.just("\udcff\0"))
def test_any_text_has_unit_embedding(text_encoder, text):
    assert np.linalg.norm(text_encoder.embed_text(text)) == pytest.approx(1, abs=1e-5)


@given(seed=st.integers(0, 1000), distinct_count=st.integers(1, 12))
def test_merging_joins_identical_tokens_first(seed, distinct_count):
    generator = np.random.default_rng(seed)
    distinct_tokens = generator.normal(size=(distinct_count, 16))
    labels = np.r_[np.arange(distinct_count), generator.integers(distinct_count, size=8)]
    tokens, sizes = distinct_tokens[labels], generator.integers(1, 4, len(labels)).astype(float)
    probabilities = generator.dirichlet(np.ones(len(labels)), (2, len(labels)))
    merged_tokens, merged_sizes = merge_tokens(
        tokens, tokens, tokens, probabilities, sizes=sizes, token_count=distinct_count
    )
    order, expected_order = np.argsort(merged_tokens[:, 0]), np.argsort(distinct_tokens[:, 0])
    assert merged_tokens[order] == pytest.approx(distinct_tokens[expected_order])
    assert merged_sizes[order] == pytest.approx(np.bincount(labels, sizes)[expected_order])


@given(seed=st.integers(0, 1000))
def test_packed_vectors_keep_their_cosines(seed):
    vectors = np.random.default_rng(seed).normal(size=(3, 768)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    packed_vectors = [pack_vector(vector) for vector in vectors]
    assert unpack_vectors(packed_vectors) == pytest.approx(vectors, abs=1e-3)
    assert compute_similarities(b"".join(packed_vectors), vectors[0]) == pytest.approx(vectors @ vectors[0], abs=2e-3)


def test_telemetry_is_disabled_before_onnx_runtime_is_imported():
    script = """
import os, sys
def exit_at_import(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        sys.exit(os.environ["ORT_DISABLE_TELEMETRY"])
sys.addaudithook(exit_at_import)
import albumd.vision.embeddings.conversion
"""
    environment = {**os.environ, "ORT_DISABLE_TELEMETRY": "0"}
    assert (
        subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True).stderr == "1\n"
    )
