"""Construction of the plan for one request from a photo's proposals. Reads only the index."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from albumd.config import FixSettings
from albumd.corrections.best_take.propose import is_declined, is_superseding
from albumd.corrections.closed_eyes.propose import BLINK_UNCONFIRMED_MESSAGE, REQUEST_REQUIRED_MESSAGE, is_refusal_final
from albumd.corrections.plan import (
    FACE_KIND,
    MOTION_METHOD,
    PCA_METHOD,
    CorrectionSource,
    FixRequest,
    PhotoFile,
    Plan,
    Proposal,
    RenderResult,
    RequestLevel,
)
from albumd.corrections.registry import CORRECTION_KINDS
from albumd.db.database import Connection
from albumd.db.queries.companions import list_sidecar_files
from albumd.db.queries.copies import Copy, CopyState, Correction, get_copy_by_original, list_corrections
from albumd.db.queries.decisions import Decision, find_picture_by_keys, list_decisions
from albumd.db.queries.files import IndexedStat
from albumd.db.queries.fix_attempts import get_refusals, replace_refusals
from albumd.db.queries.photos import AnalysedPhoto, Photo
from albumd.indexer.rotation import Rotation, find_rotations


@dataclass(frozen=True)
class CorrectionCandidates:
    """Every possible correction of a photo, with its copy's corrections and the earlier refusals and declines."""

    photo: AnalysedPhoto
    copy: Copy | None
    """Set only if the copy is unedited and was made from the photo's current picture or a rotation of it."""
    proposals: list[Proposal]
    dropped_corrections: list[Correction]
    declined_decisions: list[Decision]
    refusals: Mapping[str, str]
    sidecars: tuple[IndexedStat, ...]
    rotation: Rotation | None

    @classmethod
    def from_photo(
        cls,
        connection: Connection,
        photo: AnalysedPhoto,
        copy: Copy | None,
        settings: FixSettings,
        *,
        is_best_take: bool = False,
    ) -> CorrectionCandidates:
        """Collect the proposals for `photo`, and match them with the corrections in `copy`."""
        rotation, corrections = None, []
        if copy and copy.state == CopyState.WRITTEN:
            rotation = get_rotation_since_copy(connection, copy, photo)
            corrections = list(map_corrections_to_photo(connection, copy, photo).values())
        copy = copy if corrections else None
        dropped_corrections = [
            correction
            for correction in corrections
            if correction.is_overruled or (is_best_take and is_declined(connection, photo.picture_id, correction))
        ]
        corrections = [correction for correction in corrections if correction not in dropped_corrections]
        proposals = []
        for proposal in collect_proposals(connection, photo, settings, is_best_take=is_best_take):
            if any(is_superseding(correction, proposal.kind, proposal.box) for correction in corrections):
                continue
            if existing_correction := next(filter(proposal.is_same_region, corrections), None):
                corrections.remove(existing_correction)
            proposals.append(replace(proposal, existing_correction=existing_correction))
        # Preserve corrections that are no longer proposed because a model or a setting has changed.
        for correction in corrections:
            proposals.append(Proposal(correction.kind, correction.box, None, (), existing_correction=correction))
        decisions = list_decisions(connection, photo.picture_id, "declined")
        refusals = get_refusals(connection, photo.picture_id) or {}
        sidecars = list_sidecar_files(connection, photo.id)
        return cls(photo, copy, proposals, dropped_corrections, decisions, refusals, sidecars, rotation)

    def build_plan(self, request: FixRequest) -> Plan:
        """Return the plan with the sources that `request` allows."""
        proposals = tuple(self._filter_sources(proposal, request) for proposal in self.proposals)
        copy = self.copy if any(proposal.existing_correction for proposal in proposals) else None
        copy_file = PhotoFile(copy.path, copy.hash, copy.picture_hash) if copy else None
        original_file = PhotoFile.from_photo(self.photo)
        return Plan(original_file, proposals, copy_file, tuple(self.dropped_corrections), self.sidecars, self.rotation)

    def list_untried_sources(self, proposal: Proposal) -> list[CorrectionSource]:
        """Return the sources that are neither declined nor finally refused, each with its current `min_level`."""
        return [
            replace(source, min_level=RequestLevel.INVENT)
            if source.is_blink_required
            and self.refusals.get(proposal.compute_refusal_key(source)) == BLINK_UNCONFIRMED_MESSAGE
            else source
            for source in proposal.sources
            if not self._is_declined(proposal, source.method) and self._get_final_refusal(proposal, source) is None
        ]

    def is_invent_option_required(self) -> bool:
        """Return whether `fix --pending --invent` would try a source that `fix --pending` does not."""
        return any(
            source.min_level == RequestLevel.INVENT
            for proposal in self.proposals
            if not proposal.existing_correction
            for source in self.list_untried_sources(proposal)
        )

    def list_new_video_sources(self, proposal: Proposal) -> list[CorrectionSource]:
        """Return the untried video sources of `proposal` if its existing correction is invented eyes."""
        is_invented = proposal.existing_correction is not None and proposal.existing_correction.method == PCA_METHOD
        sources = self.list_untried_sources(proposal) if is_invented else []
        return [source for source in sources if source.method == MOTION_METHOD]

    def is_proposed(self, correction: Correction) -> bool:
        """Return whether a proposal covers the region of `correction`, and its method is not declined there."""
        return any(
            proposal.is_same_region(correction) and not self._is_declined(proposal, correction.method)
            for proposal in self.proposals
        )

    def get_skip_reason(self, proposal: Proposal) -> str:
        """Return the user-facing reason why `proposal` is not applied."""
        refusals = list(filter(None, (self._get_final_refusal(proposal, source) for source in proposal.sources)))
        if untried_sources := self.list_untried_sources(proposal):
            source = min(untried_sources, key=lambda source: source.min_level)
            if source.min_level == RequestLevel.INVENT:
                return "; ".join([*refusals[-1:], REQUEST_REQUIRED_MESSAGE])
            action = "invented eyes wait" if source.method == PCA_METHOD else "a correction from another photo waits"
            command = "albumd fix PHOTO" if source.min_level == RequestLevel.PHOTO else "albumd fix --pending"
            return "; ".join([*refusals[-1:], f"{action} for `{command}`"])
        if any(decision.is_inside(proposal.box) for decision in self.declined_decisions):
            return "you declined that"
        return refusals[-1] if refusals and not proposal.is_donor_offline else proposal.skip_reason or ""

    def _get_final_refusal(self, proposal: Proposal, source: CorrectionSource) -> str | None:
        refusal = self.refusals.get(proposal.compute_refusal_key(source)) if self.refusals else None
        return refusal if refusal is not None and is_refusal_final(proposal, refusal) else None

    def _is_declined(self, proposal: Proposal, method: str) -> bool:
        decisions = self.declined_decisions
        return any(decision.is_inside(proposal.box) and decision.value in (None, method) for decision in decisions)

    def _filter_sources(self, proposal: Proposal, request: FixRequest) -> Proposal:
        has_selected_point = any(proposal.box.contains_point(*point) for point in request.points)
        is_explicit = request.level == RequestLevel.PHOTO or has_selected_point
        sources = [
            source
            for source in (proposal.sources if is_explicit else self.list_untried_sources(proposal))
            if (is_explicit or source.min_level <= request.level)
            and (request.is_invention_allowed or source.method != PCA_METHOD)
        ]
        if request.level < RequestLevel.PHOTO:
            sources = [source for source in sources if not self._is_declined(proposal, source.method)]
        if correction := proposal.existing_correction:
            sources = [source for source in proposal.sources if _is_replacement(source, correction, request)]
            sources = sources or self.list_new_video_sources(proposal) * (request.level >= RequestLevel.SCHEDULE)
        skip_reason = proposal.skip_reason if sources or correction else self.get_skip_reason(proposal)
        if is_explicit or request.level >= RequestLevel.INVENT:
            sources = [replace(source, is_blink_required=False) for source in sources]
        if request.index_gap and not is_explicit and any(source.method == PCA_METHOD for source in sources):
            sources = [source for source in sources if source.method != PCA_METHOD]
            skip_reason = f"{request.index_gap}, and may contain a donor"
        return replace(proposal, sources=tuple(sources), skip_reason=skip_reason, is_explicit=is_explicit)


def plan_corrections(connection: Connection, photo: AnalysedPhoto, settings: FixSettings, request: FixRequest) -> Plan:
    """Return the plan for `request`, taking the existing copy of `photo` into account."""
    copy = get_copy_by_original(connection, photo.path)
    candidates = CorrectionCandidates.from_photo(connection, photo, copy, settings, is_best_take=request.is_best_take)
    return candidates.build_plan(request)


def _is_replacement(source: CorrectionSource, correction: Correction, request: FixRequest) -> bool:
    """Return whether `source` may replace the existing `correction`.

    A different source may only if the user chose it, or if the eyes are invented and `request` names the photo.
    """
    donor_picture_hash = source.donor and source.donor.file.picture_hash
    if (source.method, donor_picture_hash) == (correction.method, correction.donor_picture_hash):
        return CORRECTION_KINDS[correction.kind].IS_REPEATABLE
    return source.is_chosen or (correction.method == PCA_METHOD and request.level == RequestLevel.PHOTO)


def get_rotation_since_copy(connection: Connection, copy: Copy, photo: Photo) -> Rotation | None:
    """Return the rotation of `photo` since `copy` was written, or None."""
    if copy.picture_hash == photo.picture_hash:
        return None
    return find_rotations(connection, photo.picture_id).get(find_picture_by_keys(connection, [copy.picture_hash]) or 0)


def map_corrections_to_photo(connection: Connection, copy: Copy, photo: Photo) -> dict[Correction, Correction]:
    """Map each correction of `copy` to the current orientation of `photo`. Empty if its pixels have changed."""
    rotation = get_rotation_since_copy(connection, copy, photo)
    corrections = list_corrections(connection, copy) if rotation or copy.picture_hash == photo.picture_hash else []
    return {
        correction: replace(correction, box=rotation.transform_box(correction.box)) if rotation else correction
        for correction in corrections
    }


def collect_proposals(
    connection: Connection, photo: AnalysedPhoto, settings: FixSettings, *, is_best_take: bool = False
) -> list[Proposal]:
    """Return the proposals of every kind for `photo`. Face replacements are included only if `is_best_take`."""
    kinds = (kind for name, kind in CORRECTION_KINDS.items() if is_best_take or name != FACE_KIND)
    return [proposal for kind in kinds for proposal in kind.propose_corrections(connection, photo, settings)]


def record_attempt(connection: Connection, picture_id: int | None, rendering: RenderResult | None = None) -> None:
    """Store the refusals in `rendering`, so that bulk fixes skip them and a new donor makes the photo pending."""
    stored_refusals = get_refusals(connection, picture_id)
    refusals = (stored_refusals or {}) | (rendering.refusals if rendering else {})
    corrections = [result.correction for result in rendering.results] if rendering else [None]
    is_complete = all(correction and not (refusals and correction.method == PCA_METHOD) for correction in corrections)
    new_refusals = None if is_complete else refusals
    if new_refusals != stored_refusals:  # Each write invalidates the fix status of every duplicate.
        replace_refusals(connection, picture_id, new_refusals)
