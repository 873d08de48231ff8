"""Clips that NeMo would have cut to their manifest's duration, and that are stored whole."""

from shardwright.progress import count
from shardwright.refresh.attempt import Attempt

_ROUNDING = 0.5  # seconds
_LONGER = """
SELECT count(*), min(l.id) FROM ledger l JOIN rows r USING (key)
WHERE l.status = 'kept' AND l.source = $source AND r.duration > 0 AND l.num_samples / $rate > r.duration + $rounding
"""


def uncut_warnings(attempt: Attempt) -> list[str]:
    recipe, warnings = attempt.blueprint.recipe, []
    for index, source in enumerate(recipe.sources):
        if "nemo" not in attempt.listing.findings[source.name].layouts:
            continue
        clips, one = attempt.db.run(_LONGER, source=source.name, rate=recipe.audio.sample_rate, rounding=_ROUNDING)[0]
        if clips:
            warnings.append(
                f"Longer than their manifest says, and stored whole: {count(clips, 'clip')}, such as {one}. NeMo cuts "
                f"a clip to its duration. To do so too, add --set sources.{index}.cut_to_duration=true"
            )
    return warnings
