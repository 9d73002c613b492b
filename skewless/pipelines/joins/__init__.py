"""The steps from stage logs to samples: wins, impressions, labels, negative sampling and the books.

Each step looks only at rows that share its key, so it can run on any partition by that key.
"""
