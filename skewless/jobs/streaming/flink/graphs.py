"""Builds and submits the jobs' graphs."""

import os
import sys
from collections.abc import Mapping
from operator import itemgetter
from pathlib import Path
from typing import Any

import pyflink
from pyflink.common import Configuration, Encoder, Types
from pyflink.datastream import DataStream, StreamExecutionEnvironment
from pyflink.datastream.connectors.file_system import BucketAssigner, FileSink, RollingPolicy
from pyflink.datastream.functions import SourceFunction
from pyflink.java_gateway import get_gateway

import skewless
from skewless.jobs.streaming.flink.functions import IngestTopics, JobRun, ReadTopics, RunSteps
from skewless.jobs.streaming.job import IngestJob, StreamSamplesJob
from skewless.jobs.streaming.samples import channels_of, steps_of

_TICKS_PER_BUCKET_S = 10


def environment(folder: Path, parallelism: int, settings: Mapping[str, str]) -> StreamExecutionEnvironment:
    """The local mini-cluster, unless `settings` have the address of another."""
    defaults = {
        "execution.checkpointing.interval": "2s",
        "execution.checkpointing.incremental": "true",
        "restart-strategy.type": "failure-rate",
        "restart-strategy.failure-rate.max-failures-per-interval": "5",
        "restart-strategy.failure-rate.failure-rate-interval": "5min",
        "python.execution-mode": "thread",
        "python.executable": sys.executable,
        "python.pythonpath": os.pathsep.join(
            str(Path(str(each.__file__)).parents[1]) for each in (skewless, pyflink)
        ),
        "execution.buffer-timeout.interval": "10ms",
    }
    local = {
        "rest.bind-address": "127.0.0.1",
        "rest.bind-port": "0",
        "taskmanager.memory.managed.size": "512m",
    }
    ours = {
        "parallelism.default": str(parallelism),
        "pipeline.max-parallelism": "1024",
        "state.backend.type": "rocksdb",
        "execution.checkpointing.dir": (folder / "checkpoints").as_uri(),
        "execution.checkpointing.externalized-checkpoint-retention": "RETAIN_ON_CANCELLATION",
    }
    is_remote = "rest.address" in settings
    defaults |= {"execution.target": "remote"} if is_remote else local
    config = Configuration()
    for key, value in {**defaults, **settings, **ours}.items():
        config.set_string(key, value)
    if not is_remote:
        return StreamExecutionEnvironment.get_execution_environment(config)
    # Outside `flink run`, that function gives a mini-cluster whatever the target.
    java = get_gateway().jvm.org.apache.flink.streaming.api.environment
    return StreamExecutionEnvironment(java.StreamExecutionEnvironment(config._j_configuration))


def submit(
    env: StreamExecutionEnvironment, job: IngestJob | StreamSamplesJob, run: JobRun, reports: Path
) -> Any:
    """Gives the Java client of the job."""
    ticks = _ticks(env, run.buckets).key_by(int, Types.INT())
    if isinstance(job, IngestJob):
        stream = _named(ticks.process(IngestTopics(job, run), Types.STRING()), "ingest")
    else:
        parcels = Types.TUPLE([Types.INT(), Types.PICKLED_BYTE_ARRAY()])
        stream = _named(ticks.process(ReadTopics(job, run), parcels), "read")
        steps = steps_of(job, channels_of(job))
        # Moving rows between operators costs more than joining them, and one bucket has no need to.
        width = len(steps) if run.buckets == 1 else 1
        for start in range(0, len(steps), width):
            result = Types.STRING() if start + width == len(steps) else parcels
            function = RunSteps(job, run, range(start, start + width))
            keyed = stream.key_by(itemgetter(0), Types.INT())
            stream = _named(keyed.process(function, result), steps[start].name if width == 1 else "join")
    sink = FileSink.for_row_format(reports.as_uri(), Encoder.simple_string_encoder())
    sink = sink.with_bucket_assigner(BucketAssigner.base_path_bucket_assigner())
    stream.sink_to(sink.with_rolling_policy(RollingPolicy.on_checkpoint_rolling_policy()).build()).uid(
        "reports"
    )
    name = "skewless ingest" if isinstance(job, IngestJob) else f"skewless samples {job.scene}"
    return env.execute_async(name)._j_job_client


def _ticks(env: StreamExecutionEnvironment, buckets: int) -> DataStream:
    """PyFlink ships no Kafka connector, so the functions poll, and these bucket numbers only start them."""
    datagen = get_gateway().jvm.org.apache.flink.streaming.api.functions.source.datagen
    numbers = datagen.RandomGenerator.intGenerator(0, buckets - 1)
    source = datagen.DataGeneratorSource(numbers, _TICKS_PER_BUCKET_S * buckets, None)
    return _named(env.add_source(SourceFunction(source), "ticks", Types.INT()).set_parallelism(1), "ticks")


def _named(stream: DataStream, name: str) -> DataStream:
    return stream.name(name).uid(name)
