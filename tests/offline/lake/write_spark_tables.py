"""Writes `spark_tables.tar.gz`: small tables from Spark's own Delta and Iceberg libraries.

Beside each table, `NAME.json` has the rows that Spark itself reads at each version. The libraries need an
older Spark than the other tests use, so this runs in an environment of its own:

    uv run --no-project --with 'pyspark==4.1.*' tests/offline/lake/write_spark_tables.py

Spark fetches the two libraries from Maven, unless a folder of their jars is given as the argument.
"""

import json
import sys
import tarfile
import tempfile
from pathlib import Path

from pyspark.sql import SparkSession

PACKAGES = "io.delta:delta-spark_4.1_2.13:4.4.1,org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.12.0"
COLUMNS = """id bigint, uid string, ts timestamp, price float, n int, info struct<a: int, b: string>,
    day date, tags array<struct<k: int>>, scores map<string, struct<v: int>>"""
MERGE_ON_READ = {f"write.{change}.mode": "merge-on-read" for change in ("delete", "update", "merge")}
VECTORS = {"delta.enableDeletionVectors": "true"}
TABLES = {
    "delta_plain": {},
    "delta_by_name": {**VECTORS, "delta.columnMapping.mode": "name"},
    "delta_widened": {"delta.columnMapping.mode": "name", "delta.enableTypeWidening": "true"},
    "delta_by_id": {**VECTORS, "delta.columnMapping.mode": "id", "delta.checkpointPolicy": "v2"},
    "iceberg_v1": {"format-version": "1"},
    "iceberg_v2": {"format-version": "2", **MERGE_ON_READ, "write.delete.granularity": "partition"},
    "iceberg_v3": {"format-version": "3", **MERGE_ON_READ},
    "iceberg_orc": {"format-version": "2", "write.format.default": "orc"},
}


def session(folder):
    jars = ",".join(str(jar) for given in sys.argv[1:] for jar in Path(given).glob("*.jar"))
    settings = {
        "spark.jars" if jars else "spark.jars.packages": jars or PACKAGES,
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension,"
        "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.lake.type": "hadoop",
        "spark.sql.catalog.lake.warehouse": f"file:{folder}",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "1",
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.databricks.delta.properties.defaults.checkpointInterval": "4",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
    }
    return SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()


def inserted(first, last, extra=""):
    """Rows six hours apart. Some have no user, and one user's name needs escaping in a path."""
    return f"""SELECT id, element_at(array('ann', 'a b/c=%20é', null), int(id % 3) + 1),
        timestamp_micros(1767225600000000 + id * 21600000000 + 999), float(id) / 2, int(id * 10),
        named_struct('a', int(id), 'b', concat('b', id)), date_add(date'2026-01-01', int(id / 4)),
        if(id = 5, null, array(named_struct('k', int(id)), named_struct('k', 0))),
        if(id = 7, null, map('s', named_struct('v', int(id)))) {extra}
        FROM range({first}, {last}, 1, 1)"""


def changes(name, table):
    yield f"INSERT INTO {table} {inserted(0, 12)}"
    if name == "iceberg_orc":
        return
    yield f"DELETE FROM {table} WHERE id IN (1, 6)"
    yield f"UPDATE {table} SET price = 100 WHERE id IN (2, 9)"
    if name == "delta_plain":
        yield f"ALTER TABLE {table} ADD COLUMN note string"
    else:
        # Two columns swap names, and one is dropped and added again, so a match by name reads wrong values.
        yield f"ALTER TABLE {table} RENAME COLUMN n TO spare"
        yield f"ALTER TABLE {table} RENAME COLUMN price TO n"
        yield f"ALTER TABLE {table} RENAME COLUMN spare TO price"
        yield f"ALTER TABLE {table} RENAME COLUMN ts TO at"
        yield f"ALTER TABLE {table} RENAME COLUMN info.a TO c"
        yield f"ALTER TABLE {table} RENAME COLUMN tags.element.k TO kind"
        yield f"ALTER TABLE {table} RENAME COLUMN scores.value.v TO w"
        yield f"ALTER TABLE {table} RENAME COLUMN day TO dt"
        yield f"ALTER TABLE {table} ADD COLUMN note string"
        yield f"UPDATE {table} SET note = 'dropped' WHERE id = 3"
        yield f"ALTER TABLE {table} DROP COLUMN note"
        yield f"ALTER TABLE {table} ADD COLUMN note string"
    if name == "delta_widened" or name.startswith("iceberg"):
        yield f"ALTER TABLE {table} ALTER COLUMN price TYPE bigint"
    if name.startswith("iceberg"):
        yield f"ALTER TABLE {table} ADD PARTITION FIELD bucket(2, id)"
    yield f"INSERT INTO {table} " + inserted(12, 16, ", 'new'")
    yield f"DELETE FROM {table} WHERE id IN (0, 13)"


def write(spark, folder, name):
    format = name.partition("_")[0]
    table = f"delta.`{folder / name}`" if format == "delta" else f"lake.{name}"
    partitions = {"delta_plain": "uid", "delta_by_name": "day", "delta_by_id": "", "delta_widened": ""}.get(
        name, "days(ts)"
    )
    properties = ", ".join(f"'{key}' = '{value}'" for key, value in TABLES[name].items())
    spark.sql(
        f"CREATE TABLE {table} ({COLUMNS}) USING {format}"
        + (f" PARTITIONED BY ({partitions})" if partitions else "")
        + (f" TBLPROPERTIES ({properties})" if properties else "")
    )
    versions = {}
    for statement in changes(name, table):
        spark.sql(statement)
        if statement.startswith("ALTER"):
            continue
        if format == "delta":
            version = spark.sql(f"DESCRIBE HISTORY {table} LIMIT 1").first().version
        else:
            version = (
                spark.sql(f"SELECT snapshot_id FROM {table}.refs WHERE name = 'main'").first().snapshot_id
            )
        as_json = "to_json(struct(*), map('timestampFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSS'))"
        versions[version] = [
            json.loads(row[0]) for row in spark.sql(f"SELECT {as_json} FROM {table}").collect()
        ]
        if format == "iceberg" and len(versions) == 1:
            spark.sql(f"ALTER TABLE {table} CREATE TAG first")
    (folder / f"{name}.json").write_text(json.dumps(versions))


def anonymous(entry):
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return None if Path(entry.name).name.startswith(".") else entry


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        spark = session(Path(temporary))
        for name in TABLES:
            write(spark, Path(temporary), name)
        with tarfile.open(Path(__file__).with_name("spark_tables.tar.gz"), "w:gz") as archive:
            for path in sorted(Path(temporary).glob("[!.]*")):
                archive.add(path, path.name, filter=anonymous)
