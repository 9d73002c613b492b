scenes: {later: {candidate: {ad: int64}, features: [shown_1h]}}
