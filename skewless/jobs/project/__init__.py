"""Jobs that work on a project's definitions.

`scaffold` writes the `starter` project, or one that `drafting` guesses from a log. `cases` runs a project's
tests, `fit` learns its transforms, and `catalog` lists its features. `demo` runs the whole loop.
"""
