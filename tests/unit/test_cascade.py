import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.models.cascade import SegmentLogits, compute_probabilities, select_segments
from monitor.models.description import OutputPolicy
from monitor.models.segments import SEGMENT_SIZE, measure_size, split_segments

PIECES = st.sampled_from(["word ", "End. ", "\n\n", "字", "完。", "x" * 300, "😭", " " * 50, "a, b; ", "?!"])


@given(st.lists(st.tuples(PIECES, st.integers(1, 60)), max_size=12))
def test_segments_cover_every_character_in_order(runs):
    text = "".join(piece * count for piece, count in runs)
    spans = split_segments(text)
    covered = {index for start, end in spans for index in range(start, end)}
    assert all(index in covered for index, character in enumerate(text) if not character.isspace())
    assert spans == sorted(set(spans))
    assert len(spans) <= 2 + 8 * measure_size(text) / SEGMENT_SIZE


def test_adjacent_sentences_share_a_segment():
    sentences = [f"Sentence number {index} is of moderate length." for index in range(100)]
    text = " ".join(sentences)
    segments = [text[start:end] for start, end in split_segments(text)]
    assert max(map(measure_size, segments)) <= SEGMENT_SIZE
    assert all(any(" ".join(sentences[index : index + 3]) in segment for segment in segments) for index in range(98))


def create_logits(output, first, second, counts):
    return SegmentLogits({output: np.float32(first)}, {output: np.float32(second)}, np.array(counts))


def test_the_second_stage_can_clear_and_confirm_a_segment():
    logits = create_logits("suicide", [4, 2, -6], [-8, 6, np.nan], [1, 1, 1])
    assert logits.pool_segments("suicide", OutputPolicy(second_weight=0.75)).tolist() == [-5, 5, -6]


@pytest.mark.parametrize(("output", "expected"), [("acute", 6), ("self_harm", 6), ("depression", -2)])
def test_only_a_mood_is_averaged_over_segments(output, expected):
    logits = create_logits(output, [0, -6, 6, -6], [np.nan] * 4, [1, 3])
    assert logits.pool_segments(output, OutputPolicy()).tolist() == [0, expected]
    assert logits.find_strongest_segments(output, OutputPolicy()).tolist() == [0, 2]


def test_any_outputs_gate_passes_a_segment():
    first = {"suicide": np.float32([0, -9, -9]), "acute": np.float32([-9, 0, -9])}
    assert select_segments(first, dict.fromkeys(first, OutputPolicy(gate=-1))).tolist() == [True, True, False]


def test_anchors_map_logits_to_probabilities_in_order():
    anchors = ((-1.0, 0.3), (0.5, 0.5), (4.0, 0.9))
    assert compute_probabilities(np.float32([-1, 0.5, 4]), anchors) == pytest.approx([0.3, 0.5, 0.9])
    assert (np.diff(compute_probabilities(np.linspace(-20, 20, 200), anchors)) > 0).all()
