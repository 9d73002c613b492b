"""Compiles a project's YAML definitions into a checked, frozen Plan.

`parsing` reads the files, `expressions` parses and types the expressions in them, and `compiler` runs the
passes that make a `plan`. Start with `compiler.passes`. `cases` checks a project's test cases against its
plan.
"""
