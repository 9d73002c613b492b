"""Ingest and the sample join from Kafka, in one process or on Flink."""
