"""The jobs that read Kafka: `stream ingest` and `stream samples`.

`job` says what a job is asked to do, and what it reports. `topics` reads and decodes its messages. `ingest`
applies them to the online store, and `samples` passes them through `pipelines.joins.live`. Either
`local_runner` or `flink` drives that work, and `plan_switching` restarts it when a new plan is applied.
`topic_feed` reads a topic of samples for training.
"""
