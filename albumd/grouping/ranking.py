"""Storage of each burst's person IDs, shot order and keepers. `rank_rules` computes the scores."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from albumd.db.database import Connection
from albumd.db.queries import ranks
from albumd.db.queries.keepers import get_checks, store_keepers
from albumd.db.queries.ranks import PersonAssignment, RankedFrame
from albumd.grouping.clustering import Shot
from albumd.grouping.keepers import BurstShot, load_burst_shots, plan_keepers
from albumd.grouping.rank_rules import BEST_FRAME_MARGIN, describe_rank, score_frames
from albumd.people.person_ids import assign_person_ids, is_matched_by_appearance

_CHOICE_ORDER = {"pick": 0, None: 1, "reject": 2}


def match_people(connection: Connection, shots: Sequence[Shot]) -> None:
    """Store a person ID for each face in the burst `shots`. It is the ID of the person's first face."""
    pictures = [shot.reference_version for shot in shots]
    tracks = defaultdict(list)
    for picture, person_ids in zip(pictures, assign_person_ids([item.observations for item in pictures]), strict=True):
        for face, person_id in zip(picture.faces, person_ids, strict=True):
            tracks[person_id].append((face, picture))
    assignments = [
        PersonAssignment(
            face_id=face.id,
            picture_id=picture.id,
            person_id=track[0][0].id,
            is_recognised=is_matched_by_appearance(face.observation, [other.observation for other, _ in track]),
            is_main=face.observation in picture.main_faces,
        )
        for track in tracks.values()
        for face, picture in track
    ]
    ranks.insert_burst_faces(connection, assignments)


def rank_stale_bursts(connection: Connection) -> None:
    """Rank each burst whose membership, eye states or choices have changed. Runs before every commit."""
    if not (picture_ids := ranks.list_stale_pictures(connection)):
        return
    ranks.store_choices(connection, picture_ids)
    for burst_id in ranks.list_burst_ids(connection, picture_ids):
        shots = load_burst_shots(connection, burst_id)
        if frames := [frame for frame in ranks.list_ranked_frames(connection, burst_id) if frame.shot_id in shots]:
            _rank_burst(connection, burst_id, frames, shots)


def _rank_burst(
    connection: Connection, burst_id: int, frames: list[RankedFrame], shots: Mapping[int, BurstShot]
) -> None:
    scores = dict(zip((frame.shot_id for frame in frames), score_frames(frames), strict=True))
    best_score = min(scores.values(), key=lambda score: score.cost)

    def get_preference(frame: RankedFrame) -> tuple[int, int, bool]:
        return _CHOICE_ORDER[frame.choice], -shots[frame.shot_id].rating, not shots[frame.shot_id].is_edited

    frames.sort(key=lambda frame: (get_preference(frame), scores[frame.shot_id].cost, frame.hash))
    best_corrected_frame = min(
        (frame for frame in frames if get_preference(frame) == get_preference(frames[0])),
        key=lambda frame: scores[frame.shot_id].corrected_cost - BEST_FRAME_MARGIN * (frame is frames[0]),
    )
    reasons = {frame.shot_id: describe_rank(scores[frame.shot_id], best_score) for frame in frames}
    leader = frames[0]
    if leader.choice is None and scores[leader.shot_id] is not best_score:
        reasons[leader.shot_id] = _describe_preference(shots[leader.shot_id]) or reasons[leader.shot_id]
    # Only stored proofs are used here, so that no commit leaves a shot spare for a keeper that is rejected or gone.
    plan = plan_keepers((shots[frame.shot_id] for frame in frames), get_checks(connection, burst_id))
    store_keepers(connection, plan.keeper_ids)
    ranks.store_ranks(
        connection,
        burst_id,
        reasons=reasons,
        best_corrected_shot_id=best_corrected_frame.shot_id,
        flaws={face_id: flaw for score in scores.values() for face_id, flaw in score.flaws.items()},
    )


def _describe_preference(shot: BurstShot) -> str | None:
    if shot.rating > 0:
        return f"You gave it {shot.rating} {'star' if shot.rating == 1 else 'stars'}"
    return "You edited it" if shot.is_edited else None
