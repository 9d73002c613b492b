"""Readers and writers, backfill, samples and the training feed."""
