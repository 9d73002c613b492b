"""Kafka clients from users' settings, and the stage logs' way into a topic."""
