"""Access to the pixels of a plan's original and donors. Runs in workers."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import cast

import numpy as np

from albumd.corrections.plan import PCA_METHOD, CorrectionRefusedError, Donor, PhotoChangedError, PhotoFile, Plan
from albumd.db.serialisation import compute_content_hash
from albumd.errors import UnreadablePhotoError
from albumd.imaging.copy_encoding import decode_region, open_original
from albumd.imaging.decode import read_photo
from albumd.imaging.metadata.provenance import read_provenance
from albumd.imaging.raster import Rectangle
from albumd.imaging.readers.factory import open_reader, translate_decoder_errors
from albumd.vision.arrays import Pixels

MAX_CACHED_REGIONS = 4


class Canvas:
    """The pixels that are being corrected, and caches of the decoded donors."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.data = read_verified_bytes(plan.original.path, plan.original.file_hash)
        self.original = open_original(self.data)
        self.pixels: Pixels = self.original.pixels
        self._read_file = read_file = lru_cache(1)(lambda file: read_verified_bytes(file.path, file.file_hash))
        # A full image is large, so only one is cached. The black pixels around a decoded region use no memory.
        self._decode_image = lru_cache(1)(lambda file: open_original(read_file(file)).pixels)
        self._decode_region = lru_cache(MAX_CACHED_REGIONS)(lambda file, region: decode_region(read_file(file), region))
        self._cache: dict[str, object] = {}

    def get_or_compute[T](self, key: str, compute_value: Callable[[], T]) -> T:
        """Return the value cached under `key`, computing it on first use. Proposals share this cache."""
        if key not in self._cache:
            self._cache[key] = compute_value()
        return cast(T, self._cache[key])

    def decode_donor(self, file: PhotoFile, region: Rectangle | None = None) -> Pixels:
        """Decode `file`, or only `region` of it, which is faster.

        Raises:
            PhotoChangedError: `file` has changed. Continuing with the next source would deviate from the plan.
            CorrectionRefusedError: `file` has invented eyes.
        """
        if self.has_invented_eyes(file):
            raise CorrectionRefusedError("the photo that shows them open has invented eyes itself")
        return self._decode_region(file, region) if region else self._decode_image(file)

    def decode_donor_faces(self, donor: Donor) -> Pixels:
        """Decode the region around `donor` and around the plan's other donor faces in the same file."""
        plan_donors = (source.donor for proposal in self.plan.proposals for source in proposal.sources)
        faces = [np.array(face.landmarks) for face in (donor, *plan_donors) if face and face.file == donor.file]
        # A margin of one landmark span covers the face mesh's input at any roll angle.
        points = np.concatenate([face + sign * np.ptp(face, axis=0).max() for face in faces for sign in (-1, 1)])
        return self.decode_donor(donor.file, Rectangle(*map(int, (*points.min(axis=0), *points.max(axis=0)))))

    def has_invented_eyes(self, file: PhotoFile) -> bool:
        """Return whether the XMP of `file` records invented eyes, as when a copy has replaced its original."""
        with translate_decoder_errors():
            provenance = read_provenance(open_reader(self._read_file(file)).tags.xmp)
        return provenance is not None and any(tag.method == PCA_METHOD for tag in provenance.corrections)


def read_verified_bytes(path: Path, file_hash: str) -> bytes:
    """Return the content of `path`. Raise PhotoChangedError if it is unreadable or does not match `file_hash`."""
    try:
        data = read_photo(path)
    except (FileNotFoundError, NotADirectoryError, UnreadablePhotoError) as error:
        raise PhotoChangedError(path) from error
    if compute_content_hash(data) != file_hash:
        raise PhotoChangedError(path)
    return data
