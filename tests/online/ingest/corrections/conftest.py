import pytest

import skewless
from tests.support.cli import summary_of
from tests.support.projects import write_project


class Shop:
    """A project whose orders are in CSV files. Every order is of user 1, unless it says otherwise."""

    def __init__(self, folder, has_id) -> None:
        self.folder, self.state, self.warnings = folder / "project", folder / "state", []
        columns = {"order": "string", "user": "int64", "amount": "float64"}
        orders = {"kind": "events", "path": "orders", "time": "t", "columns": columns}
        spent = {"agg": "sum", "of": "amount", "windows": ["all"]}
        self.definitions = {
            "sources": {"orders": orders | ({"id": "order"} if has_id else {})},
            "groups": {"spending": {"source": "orders", "key": ["user"], "features": {"spent": spent}}},
            "scenes": {"feed": {"request": {"user": "int64"}, "features": ["spent_all"]}},
        }
        self.define()

    def define(self):
        self.plan = write_project(self.folder, self.definitions)

    def write(self, name, *orders):
        (path := self.folder / "orders" / f"{name}.csv").parent.mkdir(parents=True, exist_ok=True)
        lines = (",".join(map(str, row.values())) for row in self.rows(orders))
        path.write_text("\n".join(["order,t,amount,user", *lines, ""]))

    def delete(self, name):
        (self.folder / "orders" / f"{name}.csv").unlink()

    def rows(self, orders):
        """An order is its id, its time in January from the day on, its amount, and perhaps its user."""
        return [
            {"order": id, "t": f"2024-01-{time}:00"[:16], "amount": amount, "user": user[0] if user else 1}
            for id, time, amount, *user in orders
        ]

    def ingest(self, *orders):
        with skewless.Online(self.plan, self.state) as online:
            return online.ingest("orders", self.rows(orders))

    def load(self, *options, source="orders"):
        """Returns the counts that are not 0."""
        summary = summary_of("materialize", self.folder, "--state", self.state, *options)
        self.warnings, counts = summary["warnings"], summary["sources"][source]
        return {name: counts[name] for name in ("added", "changed", "removed", "kept") if counts[name]}

    def served(self, feature="spent_all", user=1):
        with skewless.Online(self.plan, self.state) as online:
            online.won(served := online.request("feed", {"user": user}))
            return served.to_arrow()[feature][0].as_py()


@pytest.fixture(params=["id", "no id"])
def shop(request, tmp_path):
    return Shop(tmp_path, request.param == "id")


@pytest.fixture
def shop_with_ids(tmp_path):
    return Shop(tmp_path, has_id=True)
