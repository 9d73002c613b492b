"""Writes three days of made-up card payments to FOLDER. Usage: python generate.py FOLDER"""

import csv
import random
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

START = datetime(2025, 3, 1, tzinfo=UTC)
CITIES = [("DE", 52.52, 13.40), ("FR", 48.86, 2.35), ("ES", 40.42, -3.70), ("US", 40.71, -74.01)]
CARDS = 80
MERCHANTS = 30

Row = dict[str, Any]


def payment(rng: random.Random, card: int, time: datetime, city: int, amount: float) -> Row:
    country, lat, lon = CITIES[city]
    return {
        "payment_id": f"p{rng.getrandbits(48):012x}",
        "paid_at": time.isoformat(timespec="milliseconds"),
        "card_id": f"{card:04d}",
        "merchant_id": rng.randrange(MERCHANTS),
        "amount": round(amount, 2),
        "country": country,
        "lat": lat,
        "lon": lon,
    }


def honest_payment(rng: random.Random) -> Row:
    card = rng.randrange(CARDS)
    return payment(rng, card, START + timedelta(days=rng.uniform(0, 3)), card % 3, rng.lognormvariate(3, 0.8))


def stolen_card_spree(rng: random.Random) -> list[Row]:
    """Within minutes and far from home, each payment larger than the last."""
    card, time = rng.randrange(CARDS), START + timedelta(days=rng.uniform(0, 3))
    return [payment(rng, card, time + timedelta(seconds=40 * n), 3, 4.0**n) for n in range(rng.randint(3, 6))]


def chargeback(rng: random.Random, paid: Row) -> Row:
    time = datetime.fromisoformat(paid["paid_at"]) + timedelta(hours=rng.uniform(2, 48))
    return {
        "payment_id": paid["payment_id"],
        "merchant_id": paid["merchant_id"],
        "filed_at": time.isoformat(),
    }


def write(path: Path, rows: list[Row]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def main(folder: Path) -> None:
    rng = random.Random(0)
    stolen = [paid for _ in range(12) for paid in stolen_card_spree(rng)]
    payments = [*stolen, *(honest_payment(rng) for _ in range(1_000))]
    folder.mkdir(parents=True, exist_ok=True)
    write(folder / "payments.csv", sorted(payments, key=lambda paid: paid["paid_at"]))
    write(folder / "chargebacks.csv", [chargeback(rng, paid) for paid in stolen])


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
