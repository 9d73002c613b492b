"""Readers and writers, backfill and sample building."""
