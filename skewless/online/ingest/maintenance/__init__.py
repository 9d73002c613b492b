"""Long work on the store. One process does it at a time, and holds up live ingest only for moments.

`scheduler` decides what is due and which process does it. `building` adds the keyed states that a plan needs
and drops those that none needs, `expiry` removes dead keys, and `erasure` removes a forgotten key's rows.
"""

from skewless.online.ingest.maintenance.scheduler import Maintenance

__all__ = ["Maintenance"]
