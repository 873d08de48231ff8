"""The rows in `state` against their scores.

The table `scored` has each decoded row's n and source, the `records` that still hold, and the value of each as text in
`score_NAME`. `unscored` has the n of those that lack one, and that no unit is about to have in hand.
"""

from shardwright.dataset.database import Database
from shardwright.refresh.partitions import create_by_partition
from shardwright.refresh.planning.compare import REJECTED, VERDICT_SCHEMA
from shardwright.refresh.planning.known_scores import gather_known_scores
from shardwright.samples.schema import SampleSchema
from shardwright.samples.scores import ScoreIdentity, value_in_sql

_SCORED = """
WITH decoded AS (
    SELECT s.*, is_prompt, extra, confidence FROM state s JOIN listed USING (n)
    WHERE media_hash NOT NULL AND text_hash NOT NULL),
wanted AS (SELECT n, source, confidence, records AS known, {fingerprints}
    FROM decoded LEFT JOIN known_scores USING (n))
SELECT n, source, {values}, nullif(concat_ws(' ', {records}), '') AS records FROM wanted
"""
# A worker judges scores before it runs the encoder or the user's filter, so their verdicts give way here too.
_TO_JUDGE = """
SELECT n, s.source, {values} FROM scored JOIN state s USING (n)
WHERE (scored.records NOT NULL OR $any_given)
    AND (status = 'kept' OR rule = 'filter.function' OR reason = 'not_encodable')
"""
_REJECT = f"""
UPDATE state SET reason = v.reason, detail = v.detail, rule = v.rule, {REJECTED}
FROM score_verdicts v WHERE v.n = state.n
"""
_UNSCORED = """
CREATE OR REPLACE TABLE unscored AS SELECT n FROM scored JOIN state USING (n) ANTI JOIN estimated USING (n)
WHERE ({lacks_one}) AND (action = 'copy' OR rule NOT NULL OR reason = 'not_encodable')
"""


def judge_scores(db: Database, schema: SampleSchema) -> None:
    gather_known_scores(db)
    recorded = [score.name for score in schema.scores if not score.comes_with_cut]
    query = _SCORED.format(
        fingerprints=", ".join(f"{score.fingerprint_in_sql} AS of_{score.name}" for score in schema.scores),
        values=", ".join(f"{_value(score)} AS score_{score.name}" for score in schema.scores),
        records=", ".join(f"of_{name} || ':' || score_{name}" for name in recorded) or "NULL",
    )
    create_by_partition(db, "scored", query)
    if not (names := schema.score_names):
        return
    db.create("score_verdicts", VERDICT_SCHEMA.empty_table())
    to_judge = _TO_JUDGE.format(values=", ".join(f"score_{name}::DOUBLE" for name in names))
    for batch in db.batches(to_judge, any_given=len(recorded) < len(schema.scores)):
        verdicts = (
            (n, schema.filters[source].thresholds.judge_scores(dict(zip(names, values, strict=True))))
            for n, source, *values in batch
        )
        db.insert_tuples("score_verdicts", VERDICT_SCHEMA, [(n, *verdict) for n, verdict in verdicts if verdict])
    db.run(_REJECT)


def _value(score: ScoreIdentity) -> str:
    return "coalesce(confidence::TEXT, 'nan')" if score.comes_with_cut else value_in_sql("known", f"of_{score.name}")


def find_unscored(db: Database, schema: SampleSchema) -> int:
    """Once all verdicts are in. Returns their number."""
    db.run(_UNSCORED.format(lacks_one=" OR ".join(f"score_{score.name} IS NULL" for score in schema.scores)))
    return int(db.value("SELECT count(*) FROM unscored"))
