"""Reads users' files as they are, and writes results whole or not at all."""
