"""Runs the queries of docs/clusters.md, and compares their answers with a summary's.

Usage: cluster_queries.py DuckDB|Spark SUMMARY.json, in the folder that has run1.parquet.
"""

import atexit
import json
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

Rows = list[dict[str, Any]]
PAGE = Path(__file__).resolve().parents[2] / "docs/clusters.md"


def duckdb_engine() -> Callable[[str], Rows]:
    import duckdb

    connection = duckdb.connect()

    def run(query: str) -> Rows:
        result = connection.execute(query)
        names = [column[0] for column in result.description]
        return [dict(zip(names, row, strict=True)) for row in result.fetchall()]

    return run


def spark_engine() -> Callable[[str], Rows]:
    from pyspark.sql import SparkSession

    # A master, and two workers with an executor each, all in processes on this machine.
    builder = SparkSession.builder.master("local-cluster[2,1,1024]")
    for name, value in {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "4",
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.cores.max": "2",
        "spark.scheduler.maxRegisteredResourcesWaitingTime": "300s",
    }.items():
        builder = builder.config(name, value)
    spark = builder.getOrCreate()
    # Left running, its master would replace the executors while it shuts down.
    atexit.register(spark.stop)
    spark.sparkContext.setLogLevel("ERROR")
    tracker = spark.sparkContext._jsc.sc().statusTracker()
    # The driver is listed too.
    assert len(tracker.getExecutorInfos()) == 3
    return lambda query: [row.asDict() for row in spark.sql(query).collect()]


def total(rows: Iterable[dict[str, Any]], key: str, value: str) -> dict[Any, int]:
    sums: Counter[Any] = Counter()
    for row in rows:
        sums[row[key]] += row[value] or 0
    return dict(+sums)


def found_and_expected(title: str, rows: Rows, summary: dict[str, Any]) -> tuple[Any, Any]:
    def both(theirs: Rows, key: str, *values: str) -> tuple[Any, Any]:
        found, expected = ([total(side, key, value) for value in values] for side in (rows, theirs))
        return found, expected

    match title.split()[0]:
        case "Totals":
            return rows, [{name: summary["totals"][name] for name in rows[0]}]
        case "Functions":
            return both(summary["calls"], "name", "count", "total_ns")
        case "Ranks":
            return both(summary["launches"][0]["ranks"], "rank", "device_ns")
        case "Delay":
            assert all(0 <= row["min_ns"] <= row["max_ns"] for row in rows), rows
            return both(summary["device"], "name", "count")
        case "Buffer":
            found = sum(row["bytes"] * row["count"] for row in rows)
            return found, sum(row["bytes"] for row in summary["allocations"])
        case "Never":
            leaks = total(summary["leaks"], "object", "count")
            leaks["bytes"] = sum(row["unfreed_bytes"] for row in summary["allocations"])
            objects = total((row for row in rows if not row["bytes"]), "kind", "count")
            return objects | {"bytes": sum(row["bytes"] or 0 for row in rows)}, leaks
    sys.exit(f"nothing checks the query {title!r}")


def main() -> None:
    engine, summary = sys.argv[1], json.loads(Path(sys.argv[2]).read_text())
    engines = {"DuckDB": duckdb_engine, "Spark": spark_engine}
    blocks = dict(re.findall(r"```sql\n-- ([^\n]+)\n(.*?)```", PAGE.read_text(), re.DOTALL))
    run = engines[engine]()
    for statement in blocks[engine].split(";")[:-1]:
        run(statement)
    for title, query in blocks.items():
        if title not in engines:
            rows = run(query.strip(" \n;"))
            assert rows, f"{title}: no rows"
            found, expected = found_and_expected(title, rows, summary)
            assert found == expected, f"{title}: {found} is not {expected}"
            print(f"{engine} agrees with the summary: {title}")


if __name__ == "__main__":
    main()
