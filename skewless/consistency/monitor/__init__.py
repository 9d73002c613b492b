"""The health of a scene's samples: declared expectations, drift, freshness, volume and rates."""
