"""Cutting by a transcript that has been aligned."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from shardwright.cutting.alignment import LEAST_CONFIDENCE, Alignment
from shardwright.cutting.ctc import FRAME_SECONDS
from shardwright.cutting.phrases import Cut, Phrase
from shardwright.cutting.sentences import Word, cost_of_break
from shardwright.errors import Rejection

PADDING = 0.2  # seconds: a CTC model marks a letter only briefly, and before its sound has ended


def phrases_of_transcript(words: Sequence[Word], alignment: Alignment, name: str) -> tuple[list[Phrase], list[Cut]]:
    """With a rejected row for each sentence that was not found. `name` is the text's, for messages."""
    stray = Rejection("not_in_text", f"{name} has no words for this speech")
    phrases = [
        Phrase(first * FRAME_SECONDS, end * FRAME_SECONDS, 0, rejection=stray) for first, end in alignment.strays
    ]
    unspoken: list[Cut] = []
    ends, unread = set(), iter(words)
    for number, (size, spans, confidence) in enumerate(alignment.sentences, 1):
        sentence = list(islice(unread, size))
        for word, (first, end) in zip(sentence, spans, strict=False):
            times = first * FRAME_SECONDS, end * FRAME_SECONDS
            phrases.append(Phrase(*times, 0, word.text, turn=len(unspoken), confidence=confidence))
            if word.ends_sentence:
                ends.add(phrases[-1])
        if not spans:
            text = "".join(word.text for word in sentence).strip()
            detail = (
                f"{name}, sentence {number}: nothing like it is said there ({confidence:g}, under {LEAST_CONFIDENCE})"
            )
            unspoken.append(Cut(None, None, text, None, None, "not_spoken", detail, f"sentence{number}"))
    return list(_with_costs(sorted(phrases, key=lambda phrase: phrase.start), ends)), unspoken


def _with_costs(phrases: list[Phrase], ends: set[Phrase]) -> Iterator[Phrase]:
    for phrase, following in zip(phrases, [*phrases[1:], *phrases[-1:]], strict=True):
        pause = max(following.start - phrase.stop, 0)
        yield replace(phrase, cost=cost_of_break(phrase.text, phrase in ends, pause))
