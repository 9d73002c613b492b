"""Builds the live join for a samples job."""

from skewless.errors import InputError
from skewless.jobs.streaming.job import StreamSamplesJob
from skewless.jobs.streaming.samples.output_tables import added_columns
from skewless.jobs.streaming.topics import MessageDecoder
from skewless.offline.lookup import StateReader
from skewless.offline.samples import selected_labels
from skewless.pipelines.joins import REQUEST_ID
from skewless.pipelines.joins.live import (
    AttributeLabel,
    Channels,
    CloseSamples,
    DedupeEvents,
    EmitCorrections,
    JoinEagerly,
    JoinImpressions,
)
from skewless.pipelines.joins.live.dataflow import JoinStep, Progress


def channels_of(job: StreamSamplesJob) -> Channels:
    scene = job.plan.scene(job.scene)
    return Channels(scene, selected_labels(scene, job.labels))


def checked_channels(job: StreamSamplesJob) -> Channels:
    """Returns the job's channels, or raises if the job cannot run. It writes nothing."""
    channels = channels_of(job)
    scene, source = channels.scene, channels.impressions.source
    if REQUEST_ID not in source.columns:
        raise InputError(f"impressions meet wins by request id, so source {source.name!r} must declare one")
    taken = {*scene.columns, *scene.win, *scene.features, *scene.labels, *channels.impressions.keep}
    if clashes := taken.intersection(added_columns(job)):
        raise InputError(f"this job adds the column {min(clashes)!r} to samples; rename the scene's own")
    if job.out_topic is not None and job.out_topic in (
        job.log_topic,
        *(location.topic for location in job.plan.locations.values()),
    ):
        raise InputError(f"topic {job.out_topic!r} is one of the project's inputs; name another for samples")
    MessageDecoder(job.plan, job.project, channels.leaves.values())
    StateReader(job.state)
    return channels


def steps_of(job: StreamSamplesJob, channels: Channels, bucket: int = 0) -> list[JoinStep]:
    """Returns the steps of one bucket, in the order in which they run."""
    credits = [AttributeLabel(channels, name) for name in channels.event_labels]
    arrivals = DedupeEvents(channels, eager=job.eager)
    if job.eager:
        return [arrivals, JoinEagerly(channels), *credits, EmitCorrections(channels, job.awaited_labels)]
    return [
        arrivals,
        JoinImpressions(channels),
        *credits,
        CloseSamples(channels, job.closed_ms[bucket], job.awaited_labels),
    ]


def watermark_of(job: StreamSamplesJob, channels: Channels, progress: Progress) -> int:
    """Returns the job's watermark. With `until_ms`, it stops where a batch run would stop closing samples."""
    final_ms = None if job.until_ms is None else job.until_ms + channels.slack_ms
    return progress.watermark_ms(job.lateness_ms, final_ms)
