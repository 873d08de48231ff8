"""Which subtitle file belongs to a recording."""

import re
from collections import defaultdict
from collections.abc import Iterable

from shardwright.errors import BadRowError

_ENDINGS = ("vtt", "srt")  # WebVTT first, since it can name the speakers
_LANGUAGE = re.compile(r"[a-z]{2,3}([-_][a-z0-9]{2,8})*")


def owners_of(name: str) -> list[tuple[str, str]]:
    """For subtitles, each name in lower case that they may belong to, with the language that this leaves."""
    stem, _, ending = name.lower().rpartition(".")
    if ending not in _ENDINGS:
        return []
    shorter, _, language = stem.rpartition(".")
    return [(stem, ""), *([(shorter, language)] if shorter and _LANGUAGE.fullmatch(language) else [])]


class Subtitles:
    """Those of one folder."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_owner: dict[str, dict[str, str]] = defaultdict(dict)
        for name in sorted(names, key=lambda name: (name.lower().endswith(_ENDINGS[0]), name)):
            for owner, language in owners_of(name):
                self._by_owner[owner][language] = name

    def of(self, recording: str, wanted: str | None, setting: str) -> str | None:
        """talk.vtt, talk.mp3.vtt or talk.en.vtt. Most languages are translations, so one is never guessed."""
        name, wanted = recording.lower(), wanted and wanted.lower()
        found = self._by_owner.get(name.rpartition(".")[0], {}) | self._by_owner.get(name, {})
        if wanted:
            regional = (found[language] for language in sorted(found) if re.split("[-_]", language)[0] == wanted)
            return found.get(wanted) or next(regional, None) or found.get("")
        if "" not in found and len({re.split("[-_]", language)[0] for language in found}) > 1:
            languages = sorted(found)
            raise BadRowError(
                "bad_row",
                f"it has subtitles in {', '.join(languages[:8])}. Name the language that is spoken, as in "
                f"{setting}={'en' if 'en' in found else languages[0]}",
            )
        return found[min(found)] if found else None
