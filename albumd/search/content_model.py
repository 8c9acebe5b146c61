"""The installed content model. Content search is enabled if and only if its manifest exists."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from albumd.config import AppPaths
from albumd.errors import ModelError

# Incremented when a code change alters the embedding that a converted model gives a photo.
EMBEDDING_REVISION = 1
INSTALL_HINT = "Install albumd with its extra `search`, as in: pip install 'albumd[search]'"


class ContentModel(BaseModel, frozen=True):
    """The manifest of a converted model."""

    source: str
    """The value of `[search] model` that it was converted from."""
    directory_name: str
    checksum: str
    """Covers all converted files."""
    logit_scale: float
    logit_bias: float
    """With `logit_scale`, maps a cosine to the log-odds that a text is a photo's caption."""

    @property
    def version(self) -> str:
        """The version of this model's embeddings, in the notation of the other analysis parts."""
        return f"embedding:{EMBEDDING_REVISION}:{self.checksum}"

    def get_directory(self, app_paths: AppPaths) -> Path:
        """Return the directory of the converted files."""
        return get_manifest_path(app_paths).with_name(self.directory_name)


def get_manifest_path(app_paths: AppPaths) -> Path:
    """Return the manifest's path. Its directory also holds the converted model and any partial download."""
    return app_paths.data_directory / "search-model" / "manifest.json"


def read_content_model(app_paths: AppPaths) -> ContentModel | None:
    """Return the installed model, or None if content search is disabled. Raise ModelError if it is unreadable."""
    manifest_path = get_manifest_path(app_paths)
    try:
        return ContentModel.model_validate_json(manifest_path.read_bytes())
    except FileNotFoundError:
        return None
    except (OSError, ValidationError) as error:
        raise make_content_model_error(manifest_path.parent) from error


def make_content_model_error(directory: Path) -> ModelError:
    """Return the error for an installed model in `directory` that cannot be loaded."""
    return ModelError(f"The content model in {directory} is damaged. `albumd search --enable` replaces it.")
