"""YAML to a checked, frozen Plan."""
