"""Worker jobs of content search. The parent process never loads a model, so its memory is released when idle."""

import os
from collections.abc import Generator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from albumd.db.queries.embedding_search import FileFilter
from albumd.db.queries.worker_lookups import get_read_only_connection
from albumd.errors import ModelError, UnreadablePhotoError
from albumd.filesystem.fingerprints import Fingerprint, get_fingerprint
from albumd.search.content_model import INSTALL_HINT, make_content_model_error
from albumd.search.content_vectors import VectorSearcher
from albumd.vision.embeddings.vectors import pack_vector

if TYPE_CHECKING:
    from albumd.vision.embeddings.encoders import ImageEncoder, TextEncoder


def embed_file(model_directory: Path, path: bytes, fingerprint: Fingerprint) -> bytes:
    """Return the packed embedding of the photo at `path`, which must still match `fingerprint`."""
    from albumd.imaging.decode import decode, read_photo  # The query worker needs no decoders.

    encoder = _load_image_encoder(model_directory)
    data = read_photo(path)
    if get_fingerprint(os.stat(path)) != fingerprint:
        raise UnreadablePhotoError("it has changed since it was indexed")
    # At twice the input size, the short side of a photo of up to 2:1 is not upscaled.
    return pack_vector(encoder.embed_image(decode(data, 2 * encoder.input_size_px).pixels))


def rank_files(
    model_directory: Path, index_path: Path, text: str, file_filter: FileFilter | None, limit: int
) -> list[tuple[int, float]]:
    """Return the file id and cosine of the `limit` shots that are most similar to `text`, best first."""
    query_vector = _load_text_encoder(model_directory).embed_text(text)
    return _get_searcher(index_path).find_nearest_files(query_vector, file_filter, limit)


@lru_cache(maxsize=1)
def _get_searcher(index_path: Path) -> VectorSearcher:
    return VectorSearcher(get_read_only_connection(index_path))


@lru_cache(maxsize=1)
def _load_image_encoder(model_directory: Path) -> ImageEncoder:
    with _translate_load_errors(model_directory):
        from albumd.vision.embeddings.encoders import ImageEncoder

        return ImageEncoder(model_directory)


@lru_cache(maxsize=1)
def _load_text_encoder(model_directory: Path) -> TextEncoder:
    with _translate_load_errors(model_directory):
        from albumd.vision.embeddings.encoders import TextEncoder

        return TextEncoder(model_directory)


@contextmanager
def _translate_load_errors(model_directory: Path) -> Generator[None]:
    try:
        yield
    except ImportError as error:
        raise ModelError(f"Content search needs the package {error.name}. {INSTALL_HINT}") from error
    except MemoryError:
        raise
    except Exception as error:  # The errors of ONNX Runtime have no narrower base class.
        raise make_content_model_error(model_directory) from error
