"""Single-threaded inference with a converted model. Both encoders return unit vectors in the same space."""

from math import isqrt
from pathlib import Path

import numpy as np
from PIL import Image
from sentencepiece import SentencePieceProcessor

from albumd.vision.arrays import Array, Pixels
from albumd.vision.embeddings.files import TEXT_NETWORK_FILE, TOKEN_TABLE_FILE, TOKENIZER_FILE, list_image_stage_paths
from albumd.vision.embeddings.runtime import OnnxNetwork
from albumd.vision.embeddings.token_merging import merge_tokens
from albumd.vision.embeddings.vectors import dequantise_records

PADDING_TOKEN_ID, END_TOKEN_ID = 0, 1


class ImageEncoder:
    """The image tower of the converted model in `model_directory`."""

    def __init__(self, model_directory: Path) -> None:
        self._first_stage, *self._later_stages = map(OnnxNetwork, list_image_stage_paths(model_directory))
        self._grid_size = isqrt(self._first_stage.token_count)
        self._patch_size_px = isqrt(self._first_stage.channel_count // 3)
        self.input_size_px = self._grid_size * self._patch_size_px

    def embed_image(self, pixels: Pixels) -> Array:
        """Return the embedding of uint8 `pixels`, which are resized to a square as in the model's training."""
        image = Image.fromarray(pixels).resize((self.input_size_px, self.input_size_px), Image.Resampling.BILINEAR)
        grid = np.asarray(image, np.float32).reshape(self._grid_size, self._patch_size_px, self._grid_size, -1)
        patches = grid.swapaxes(1, 2).reshape(self._grid_size**2, -1) / 127.5 - 1
        sizes = np.ones(len(patches), np.float32)
        outputs = self._first_stage(patches, np.log(sizes))
        for stage in self._later_stages:
            tokens, sizes = merge_tokens(*outputs, sizes=sizes, token_count=stage.token_count)
            outputs = stage(tokens, np.log(sizes))
        return _normalise_vector(outputs[0][0])


class TextEncoder:
    """The text tower of the converted model in `model_directory`."""

    def __init__(self, model_directory: Path) -> None:
        self._tokenizer = SentencePieceProcessor(model_proto=(model_directory / TOKENIZER_FILE).read_bytes())
        self._token_table = np.load(model_directory / TOKEN_TABLE_FILE, mmap_mode="r")
        if (piece_count := self._tokenizer.vocab_size()) > len(self._token_table):
            raise ValueError(f"the tokenizer has {piece_count} tokens, but the model has {len(self._token_table)}")
        self._network = OnnxNetwork(model_directory / TEXT_NETWORK_FILE)

    def embed_text(self, text: str) -> Array:
        """Return the embedding of `text`, which is truncated to the model's context length."""
        token_count = self._network.token_count
        # Command-line arguments that are not UTF-8 contain lone surrogates.
        clean_text = " ".join(text.lower().split()).encode(errors="ignore").decode()
        token_ids = [*self._tokenizer.encode(clean_text)[: token_count - 1], END_TOKEN_ID]
        token_ids += [PADDING_TOKEN_ID] * (token_count - len(token_ids))
        return _normalise_vector(self._network(dequantise_records(self._token_table[token_ids]))[0][0])


def _normalise_vector(vector: Array) -> Array:
    unit_vector: Array = vector / np.linalg.norm(vector)
    return unit_vector
