from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from albumd.db.queries.highlights import Candidate
from albumd.grouping.highlights import MAX_MOMENT_SECONDS, select_highlights


def make_candidate(file_id, score=0.5, event_id=1, **fields):
    defaults = {"shot_id": file_id, "moment_id": file_id, "timestamp": 3600 * file_id}
    return Candidate(file_id=file_id, score=score, group_key=event_id, **defaults | fields)


def select_ids(candidates, highlight_count, people=None, measure_similarity=None):
    return [
        item.candidate.file_id
        for item in select_highlights(candidates, highlight_count, people or {}, measure_similarity)
    ]


candidate_lists = st.lists(
    st.tuples(st.floats(0.01, 1), st.integers(1, 5), st.integers(1, 40), st.integers(0, 2000)), max_size=60
).map(
    lambda rows: [
        make_candidate(index, score, event_id, moment_id=100 * event_id + moment, timestamp=timestamp)
        for index, (score, event_id, moment, timestamp) in enumerate(rows)
    ]
)


@given(candidate_lists, st.integers(1, 30), st.randoms())
def test_set_covers_events_repeats_no_moment_and_ignores_input_order(candidates, highlight_count, rng):
    selected_ids = select_ids(candidates, highlight_count)
    selected = [candidates[file_id] for file_id in selected_ids]
    assert len(selected) <= highlight_count
    assert len({photo.group_key for photo in selected}) == min(
        highlight_count, len({photo.group_key for photo in candidates})
    )
    for photo in selected:
        for other in selected:
            if other is not photo and other.group_key == photo.group_key:
                assert other.moment_id != photo.moment_id
                assert abs(other.timestamp - photo.timestamp) > MAX_MOMENT_SECONDS
    assert select_ids(rng.sample(candidates, len(candidates)), highlight_count) == selected_ids


def test_large_event_gets_more_photos_but_less_than_its_proportion():
    candidates = [make_candidate(index, event_id=1 + (index >= 900)) for index in range(1000)]
    assert Counter(file_id >= 900 for file_id in select_ids(candidates, 20)) == {False: 15, True: 5}


def test_pinned_photo_and_each_person_are_selected_despite_low_scores():
    candidates = [make_candidate(1, 0.1, is_pinned=True), make_candidate(2, 0.1), make_candidate(3, 0.2)]
    candidates += [make_candidate(index, 0.9) for index in range(4, 20)]
    assert select_ids(candidates, 4, {"first": {2, 3}, "second": {1}})[:2] == [1, 3]


def test_similar_embedding_yields_to_a_different_photo():
    candidates = [make_candidate(1, 0.9), make_candidate(2, 0.8), make_candidate(3, 0.7)]
    assert select_ids(candidates, 2) == [1, 2]
    assert select_ids(candidates, 2, None, lambda photos, _: [0.9 * (photo.file_id == 2) for photo in photos]) == [1, 3]


def test_a_few_new_photos_change_little_of_the_set():
    candidates = [make_candidate(index, 0.2 + index * 37 % 100 / 200, index // 50) for index in range(600)]
    arrivals = [make_candidate(600 + index, 0.69, 3 * index) for index in range(3)]
    assert len(set(select_ids(candidates, 60)) - set(select_ids(candidates + arrivals, 60))) <= 4
