"""The SQL behind a report. Each query takes `$project`, `$candidate` and `$since`; some take `$control`."""

_MINE = "reported($project, $candidate, $since)"
_CONTROLS = "reported($project, $control, $since)"
# The order of `antumbra.statistics.sequential.Sums`.
_SUMS = "[sum(n), sum(n * n), sum(s), sum(s * s), sum(s * n)]::DOUBLE[] AS sums"

TOTALS = f"""
SELECT outcome, count(*) AS simulations, count(*) FILTER (answer_changed) AS answers_changed,
       count(*) FILTER (possibly_stale_reads > 0) AS possibly_stale, sum(cost) AS cost, count(cost) AS costed
FROM {_MINE} GROUP BY outcome
"""

WRITES = f"""
SELECT c.name, count(*) FILTER (c.change = 'same') AS same, count(*) FILTER (c.change = 'changed') AS changed,
       count(*) FILTER (c.change = 'extra') AS extra, count(*) FILTER (c.change = 'missing') AS missing,
       count(DISTINCT key) FILTER (c.change <> 'same') AS turns
FROM (SELECT key, unnest(changes) AS c FROM {_MINE} WHERE outcome IN ('same', 'changed'))
GROUP BY 1 ORDER BY turns DESC, same DESC, 1
"""

ARGUMENTS = f"""
SELECT name, argument, count(*) FROM (
    SELECT c.name, unnest(c.arguments) AS argument
    FROM (SELECT unnest(changes) AS c FROM {_MINE} WHERE outcome = 'changed')
) GROUP BY ALL ORDER BY 3 DESC, 2
"""

MISSES = f"""
SELECT name, count(*), max(key)
FROM (SELECT key, unnest(missed) AS name FROM {_MINE} WHERE outcome IN ('inconclusive', 'failed'))
GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 20
"""

CAUSES = f"""
SELECT outcome, reason, count(*) FROM {_MINE}
WHERE outcome = 'failed' OR (outcome = 'inconclusive' AND len(missed) = 0)
GROUP BY ALL ORDER BY 3 DESC, 2 LIMIT 5
"""

NOT_SHADOWED = f"""
SELECT reason, count(*) FROM omission_records ANTI JOIN {_MINE} USING (source_key)
WHERE project = $project AND candidate = $candidate AND ($since IS NULL OR stored_at >= $since::TIMESTAMPTZ)
GROUP BY 1 ORDER BY 2 DESC, 1
"""

PRODUCTION_RUNS = """
SELECT count(*) FROM run_records
WHERE project = $project AND candidate IS NULL AND ($since IS NULL OR stored_at >= $since::TIMESTAMPTZ)
"""

# The row with the empty name is about whole turns, where a failure counts as a change.
AGAINST_CONTROL = f"""
WITH pairs AS MATERIALIZED (
    SELECT coalesce(a.conversation_id, a.operation_id) AS conversation,
           a.outcome <> 'same' AS mine, b.outcome <> 'same' AS theirs,
           a.outcome <> 'failed' AND b.outcome <> 'failed' AS conclusive,
           [c.name FOR c IN a.changes IF c.change <> 'same'] AS my_tools,
           [c.name FOR c IN b.changes IF c.change <> 'same'] AS their_tools
    FROM {_MINE} a JOIN {_CONTROLS} b USING (source_key)
    WHERE a.outcome <> 'inconclusive' AND b.outcome <> 'inconclusive'
), conversations AS MATERIALIZED (
    SELECT conversation, count(*) AS n, count(*) FILTER (conclusive) AS n_conclusive,
           sum(mine::INT) AS mine, sum(theirs::INT) AS theirs
    FROM pairs GROUP BY 1
), tools AS (
    SELECT name, conversation, count(*) FILTER (list_contains(my_tools, name)) AS mine,
           count(*) FILTER (list_contains(their_tools, name)) AS theirs
    FROM (SELECT *, unnest(list_distinct(my_tools || their_tools)) AS name FROM pairs WHERE conclusive)
    GROUP BY ALL
)
SELECT '' AS name, sum(mine) AS mine, sum(theirs) AS theirs, {_SUMS}
FROM (SELECT *, mine - theirs AS s FROM conversations) HAVING count(*) > 0
UNION ALL
SELECT name, sum(mine), sum(theirs), [
    (SELECT sum(n_conclusive) FROM conversations),
    (SELECT sum(n_conclusive * n_conclusive) FROM conversations),
    sum(s), sum(s * s), sum(s * n_conclusive)
]::DOUBLE[]
FROM (SELECT t.*, t.mine - t.theirs AS s, n_conclusive FROM tools t JOIN conversations USING (conversation))
GROUP BY name
"""

# Production has no `same_writes` score, so that one is set against the control's.
SCORERS = f"""
WITH live AS NOT MATERIALIZED (
    SELECT run_key, scorer_id, hash(scorer_id, scorer_version, config) AS scorer, value, reason
    FROM score_records WHERE project = $project AND experiment_id IS NULL AND case_id IS NULL
), conversations AS (
    SELECT c.scorer, any_value(c.scorer_id) AS scorer_id, count(c.value - b.value) AS n,
           coalesce(sum(c.value - b.value), 0) AS s, sum(b.value) FILTER (c.value IS NOT NULL) AS baseline,
           sum(c.value) AS total, count(c.value) AS scored, count(*) - count(c.value) AS skipped,
           min(c.reason) FILTER (c.value IS NULL) AS skip_reason
    FROM {_MINE} a
    LEFT JOIN {_CONTROLS} k USING (source_key)
    JOIN live c ON c.run_key = a.key
    LEFT JOIN live b
        ON b.scorer = c.scorer
        AND b.run_key = CASE WHEN c.scorer_id = 'same_writes' THEN k.key ELSE a.source_key END
    GROUP BY c.scorer, coalesce(a.conversation_id, a.operation_id)
)
SELECT any_value(scorer_id) AS scorer_id, sum(baseline) AS baseline, sum(total) AS total,
       sum(scored) AS scored, sum(skipped) AS skipped, min(skip_reason) AS skip_reason, {_SUMS}
FROM conversations GROUP BY scorer ORDER BY 1, scored DESC
"""
