"""Rotation-invariant face detection: small networks generate proposals, and the mesh model verifies them."""

import math
from dataclasses import dataclass

from albumd.vision.arrays import Pixels
from albumd.vision.crops import Pyramid
from albumd.vision.faces.animals import predict_animal_probability
from albumd.vision.faces.mesh import FaceMesh, FaceRegion, fit_fast_mesh, fit_mesh
from albumd.vision.faces.proposals import MIN_PROPOSAL_SIZE_PX, FaceProposal, propose_faces, refine_proposal

# Smaller faces cannot be classified and are mostly bystanders.
MIN_FACE_SIZE_PX = 36
# Proposals are generated on an image of about this area. A face below the crowd size in that image triggers a second
# scan at twice the scale.
PROPOSAL_AREA_PX, MAX_CROWD_FACE_SIZE_PX = 352 * 256, 14
# Two regions are duplicates if their centre distance is below this fraction of the larger size.
MAX_DUPLICATE_DISTANCE_RATIO = 0.4

# Each stage is more expensive than the previous one, so a proposal must reach these logits to continue: that of the
# proposal network, that of the first refinement, and their combination.
MIN_PROPOSAL_LOGIT, MIN_FIRST_REFINEMENT_LOGIT, MIN_COMBINED_LOGIT = -1.5, -3.5, -1.0
CONFIDENT_REFINEMENT_LOGIT = 8.0
# The face logit is a linear combination with weights from a logistic regression on the training photos.
PROPOSAL_WEIGHT, MESH_WEIGHT, MESH_LOGIT_RANGE, PRIOR_LOGIT = 0.3, 0.26, (-10, 15), -0.55
ACCEPT_LOGIT = 0.9
# If the fast mesh is uncertain, the full mesh model is run, unless the face logit is below this value.
MIN_FULL_MESH_LOGIT = -0.5
# Most false positives are small or strongly rotated. Each of these conditions subtracts the penalty.
SMALL_FACE_SIZE_PX, MAX_UPRIGHT_ROLL_RADIANS, OUTLIER_PENALTY_LOGIT = 56, math.radians(45), 3.0
# Below this logit a detection may be an animal, or a duplicate of another face at the wrong rotation.
CONFIDENT_FACE_LOGIT = 6.0
# The animal probability above this minimum is weighted and subtracted. A probability of 1 rejects any face below
# `CONFIDENT_FACE_LOGIT`.
MIN_ANIMAL_PROBABILITY, ANIMAL_WEIGHT = 0.45, 12
# The mesh is accurate only if the crop's roll error is below the maximum and the mesh logit exceeds the second value.
MAX_ROLL_ERROR_RADIANS, CONFIDENT_MESH_LOGIT = math.radians(12), 7.5


@dataclass(frozen=True, eq=False)
class _Detection:
    mesh: FaceMesh
    logit: float


def detect_faces(image: Pixels | Pyramid) -> list[FaceMesh]:
    """Return the faces in `image`, sorted left to right. The image is RGB, uint8, shape (height, width, 3)."""
    search = _FaceSearch(image if isinstance(image, Pyramid) else Pyramid(image))
    height, width = search.pyramid.pixels.shape[:2]
    max_scale = 1.2 * MIN_PROPOSAL_SIZE_PX / search.min_size_px
    scale = min(math.sqrt(PROPOSAL_AREA_PX / (width * height)), max_scale)
    search.scan_image(scale)
    if not search.faces:  # The proposal network misses faces that are cropped on every side.
        search.evaluate_proposal(FaceProposal(width / 2, height / 2, 0.85 * min(width, height), 0, 0))
    elif 1.5 * scale < max_scale and any(face.mesh.region[2] * scale < MAX_CROWD_FACE_SIZE_PX for face in search.faces):
        search.scan_image(min(2 * scale, max_scale), is_single_scale=True)
    return sorted((face.mesh for face in search.faces), key=lambda mesh: mesh.box.x)


class _FaceSearch:
    """The state of face detection in one image."""

    def __init__(self, pyramid: Pyramid) -> None:
        self.pyramid = pyramid
        self.min_size_px = min(MIN_FACE_SIZE_PX, max(min(pyramid.pixels.shape[:2]) / 5, MIN_PROPOSAL_SIZE_PX))
        self.faces: list[_Detection] = []
        self._candidates: list[FaceProposal] = []

    def scan_image(self, scale: float, *, is_single_scale: bool = False) -> None:
        height, width = self.pyramid.pixels.shape[:2]
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        scale_x, scale_y = width / size[0], height / size[1]
        proposals = propose_faces(self.pyramid.resize_image(size), MIN_PROPOSAL_LOGIT, is_single_scale=is_single_scale)
        for proposal in sorted(proposals, key=lambda proposal: -proposal.logit):
            x, y = (proposal.x + 0.5) * scale_x - 0.5, (proposal.y + 0.5) * scale_y - 0.5
            self.evaluate_proposal(FaceProposal(x, y, proposal.size / scale, proposal.angle_radians, proposal.logit))

    def evaluate_proposal(self, proposal: FaceProposal) -> None:
        if not self._is_eligible(proposal) or not (candidate := _refine_or_reject(self.pyramid, proposal)):
            return
        if not self._is_eligible(candidate) or any(_is_duplicate(candidate, other) for other in self._candidates):
            return
        self._candidates.append(candidate)
        detection = _verify_proposal(self.pyramid, candidate)
        overlaps = self._find_overlaps(detection.mesh.region)
        min_logit = max([ACCEPT_LOGIT, *(face.logit for face in overlaps)])
        if detection.logit > min_logit and detection.mesh.region[2] >= self.min_size_px:
            self.faces = [face for face in self.faces if face not in overlaps] + [detection]

    def _is_eligible(self, proposal: FaceProposal) -> bool:
        """Return whether `proposal` is large enough and overlaps no confident detection."""
        overlaps = self._find_overlaps((proposal.x, proposal.y, proposal.size, proposal.angle_radians))
        return proposal.size >= 0.8 * self.min_size_px and all(face.logit < CONFIDENT_FACE_LOGIT for face in overlaps)

    def _find_overlaps(self, region: FaceRegion) -> list[_Detection]:
        return [
            face
            for face in self.faces
            if math.dist(region[:2], face.mesh.region[:2])
            < MAX_DUPLICATE_DISTANCE_RATIO * max(region[2], face.mesh.region[2])
        ]


def _refine_or_reject(pyramid: Pyramid, proposal: FaceProposal) -> FaceProposal | None:
    """Refine `proposal` and add the mean refinement logit to its logit. Return None if it is rejected."""
    first_pass = refine_proposal(pyramid, proposal)
    if first_pass.logit < MIN_FIRST_REFINEMENT_LOGIT:
        return None
    roll_error = _compute_angle_error(proposal.angle_radians, first_pass.angle_radians)
    is_converged = first_pass.logit > CONFIDENT_REFINEMENT_LOGIT and roll_error < MAX_ROLL_ERROR_RADIANS
    second_pass = first_pass if is_converged else refine_proposal(pyramid, first_pass)
    if _compute_angle_error(first_pass.angle_radians, second_pass.angle_radians) > MAX_ROLL_ERROR_RADIANS:
        first_pass, second_pass = second_pass, refine_proposal(pyramid, second_pass)
    is_small = second_pass.size < min(SMALL_FACE_SIZE_PX, min(pyramid.pixels.shape[:2]) / 4)
    outlier_count = is_small + (_compute_angle_error(second_pass.angle_radians, 0) > MAX_UPRIGHT_ROLL_RADIANS)
    logit = proposal.logit + (first_pass.logit + second_pass.logit) / 2 - OUTLIER_PENALTY_LOGIT * outlier_count
    return second_pass._replace(logit=logit) if logit > MIN_COMBINED_LOGIT else None


def _verify_proposal(pyramid: Pyramid, proposal: FaceProposal) -> _Detection:
    mesh = fit_fast_mesh(pyramid, proposal.x, proposal.y, proposal.size, proposal.angle_radians)
    roll_error = _compute_angle_error(math.radians(mesh.roll_degrees), proposal.angle_radians)
    is_accurate = mesh.logit > CONFIDENT_MESH_LOGIT and roll_error < MAX_ROLL_ERROR_RADIANS
    if not is_accurate and (logit := _compute_face_logit(proposal, mesh)) > MIN_FULL_MESH_LOGIT:
        mesh = fit_mesh(pyramid.pixels, *(mesh.region if logit > ACCEPT_LOGIT else proposal[:4]))
    logit = _compute_face_logit(proposal, mesh)
    if ACCEPT_LOGIT < logit < CONFIDENT_FACE_LOGIT:
        logit -= ANIMAL_WEIGHT * max(predict_animal_probability(pyramid, mesh.region) - MIN_ANIMAL_PROBABILITY, 0)
    return _Detection(mesh, logit)


def _compute_face_logit(proposal: FaceProposal, mesh: FaceMesh) -> float:
    min_logit, max_logit = MESH_LOGIT_RANGE
    return PRIOR_LOGIT + PROPOSAL_WEIGHT * proposal.logit + MESH_WEIGHT * min(max(mesh.logit, min_logit), max_logit)


def _is_duplicate(proposal: FaceProposal, other: FaceProposal) -> bool:
    """Return whether both proposals would produce the same mesh."""
    distance = math.hypot(proposal.x - other.x, proposal.y - other.y) + abs(proposal.size - other.size)
    is_near = distance < MAX_DUPLICATE_DISTANCE_RATIO * proposal.size
    return is_near and _compute_angle_error(proposal.angle_radians, other.angle_radians) < 2 * MAX_ROLL_ERROR_RADIANS


def _compute_angle_error(angle: float, reference_angle: float) -> float:
    return abs(math.remainder(angle - reference_angle, math.tau))
