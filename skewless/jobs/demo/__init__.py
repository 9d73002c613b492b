"""The whole loop on simulated traffic."""
