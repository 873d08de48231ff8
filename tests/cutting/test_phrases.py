from itertools import accumulate, pairwise

from hypothesis import given
from hypothesis import strategies as st

from shardwright.cutting.phrases import GOOD_BREAK, Phrase, join


def phrases_of(shapes):
    """Each shape is a pause, a length, a cost and whether a new turn begins."""
    ends = accumulate(pause + length for pause, length, *_ in shapes)
    turns = accumulate(is_new for *_, is_new in shapes)
    return [
        Phrase((end - length) / 10, end / 10, cost, f" {index}", turn)
        for index, ((_, length, cost, _), end, turn) in enumerate(zip(shapes, ends, turns, strict=True))
    ]


@given(
    st.lists(st.tuples(st.integers(0, 30), st.integers(1, 120), st.sampled_from([GOOD_BREAK, 3, 5]), st.booleans())),
    st.sampled_from([0, 0.25]),
)
def test_each_phrase_is_in_one_cut_that_fits_or_says_why_not(shapes, padding):
    phrases = phrases_of(shapes)
    cuts = join(phrases, 1e4, 2, 10, padding)
    groups = [[phrases[int(word)] for word in cut.text.split()] for cut in cuts]
    assert [phrase for group in groups for phrase in group] == phrases
    assert all(one.stop <= following.start for one, following in pairwise(cuts))
    for cut, group in zip(cuts, groups, strict=True):
        length = round(cut.stop - cut.start, 3)
        assert cut.reason == ("too_short" if length < 2 else "too_long" if length > 10 else None)
        assert cut.reason != "too_long" or len(group) == 1
        assert cut.start <= group[0].start
        assert group[-1].stop <= cut.stop
        assert all(a.turn == b.turn and b.start - a.stop < 2 for a, b in pairwise(group))


def test_a_cut_ends_with_a_sentence_unless_that_would_lose_speech():
    def texts(*shapes):
        return [cut.text for cut in join(phrases_of([(1, *shape, False) for shape in shapes]), 99, 2, 10)]

    assert texts((30, 5), (30, GOOD_BREAK), (30, 5), (30, GOOD_BREAK)) == ["0 1", "2 3"]
    assert texts((30, GOOD_BREAK), (10, GOOD_BREAK)) == ["0 1"]
    assert texts((40, 5), (40, 3), (40, 5), (40, GOOD_BREAK)) == ["0 1", "2 3"]
    assert texts((60, 5), (35, GOOD_BREAK), (10, GOOD_BREAK)) == ["0", "1 2"]
