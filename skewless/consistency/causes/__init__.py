"""Why a served value differs: each cause is proved by recomputing under it and getting the served value."""
