"""A random shop, what one caller may know of it, and random questions about it."""

import json
import random

CALLER = "local"
OWNERS = [CALLER, CALLER, "bob", "LOCAL", None]
WORDS = ["tea", "Tea", "thé", "THÉ", "rum", "Zoo", "", "50%"]
# Each kind's SQL type, and the values that rows and conditions draw from.
KINDS = {
    "integer": ("INTEGER", [-3, 0, 1, 2, 7, 100]),
    "decimal": ("DECIMAL(8, 2)", ["-1.25", "0.10", "0.20", "9.50", "10.00", "1234.56"]),
    "time": (
        "TIMESTAMP",
        ["2026-11-30 23:59:59", "2026-12-01 00:00:00", "2026-12-01 00:00:00.5", "2027-01-01 12:00:00"],
    ),
    "text": ("TEXT", WORDS),
    "flag": ("BOOLEAN", [True, False]),
    "json": ("JSON", [json.dumps({"theme": "dark", "password": word}) for word in WORDS]),
    "owner": ("TEXT", OWNERS),
    "key": ("INTEGER", range(1, 13)),
}
TABLES = {
    "products": {"id": "key", "name": "text", "price": "decimal", "margin": "decimal", "api_token": "text"},
    "orders": {"id": "key", "buyer": "owner", "product_id": "key", "follows_id": "key", "upsell_id": "key"}
    | {"total": "decimal", "placed": "time", "is_gift": "flag", "risk": "integer", "settings": "json"},
    "parcels": {"id": "key", "packer": "owner", "order_id": "key", "weight": "integer", "sent": "time"},
    "reviews": {"id": "key", "order_id": "key", "product_id": "key", "stars": "integer", "body": "text"},
}
REFERENCES = [
    ("orders", "product_id", "products"),
    ("orders", "follows_id", "orders"),
    ("orders", "upsell_id", "products"),
    ("parcels", "order_id", "orders"),
    ("reviews", "order_id", "orders"),
    ("reviews", "product_id", "products"),
]
SETTINGS = {
    "products": {"hide": ["margin"]},
    "orders": {"owner": "buyer", "hide": ["risk", "upsell_id"]},
    "parcels": {"owner": "packer"},
}
WITHHELD = {"margin", "api_token", "risk", "upsell_id"}
TOTALS = {
    "integer": ["sum", "avg", "min", "max"],
    "decimal": ["sum", "avg", "min", "max"],
    "time": ["min", "max"],
    "text": ["min", "max"],
}


def cell(chance, kind):
    return None if kind != "json" and chance.random() < 0.1 else chance.choice(KINDS[kind][1])


def shop(chance):
    return {
        table: [{column: cell(chance, kind) for column, kind in columns.items()} | {"id": id} for id in KINDS["key"][1]]
        for table, columns in TABLES.items()
    }


def as_the_caller_knows_it(chance, rows):
    """Without the others' rows, and with new values for all that is withheld."""
    return {
        table: [
            row
            | {column: cell(chance, kind) for column, kind in columns.items() if column in WITHHELD or kind == "json"}
            for row in rows[table]
            if all(row[column] == CALLER for column, kind in columns.items() if kind == "owner")
        ]
        for table, columns in TABLES.items()
    }


def script(rows, engine):
    """Its foreign keys are not checked, since rows of the copy refer to some that were removed."""
    statements = []
    for table, columns in TABLES.items():
        parts = [f"{column} {KINDS[kind][0]}" for column, kind in columns.items()] + ["PRIMARY KEY (id)"]
        if engine == "sqlite":
            parts += [f"FOREIGN KEY ({on}) REFERENCES {parent}" for child, on, parent in REFERENCES if child == table]
        statements.append(f"CREATE TABLE {table} ({', '.join(parts)})")
        for row in rows[table]:
            values = ", ".join("NULL" if value is None else repr(value) for value in row.values())
            statements.append(f"INSERT INTO {table} VALUES ({values})")
    if engine == "postgres":
        statements += [
            "ALTER TABLE {} ADD FOREIGN KEY ({}) REFERENCES {} NOT VALID".format(*each) for each in REFERENCES
        ]
    return ";".join(["BEGIN", *statements, "COMMIT"])


class Question:
    """`query` orders by all that it selects, so it has one answer. It `probes` if it asks about what is withheld."""

    def __init__(self, chance: random.Random):
        self.chance, self.probes = chance, False
        source = chance.choice(list(TABLES))
        self.tables = {source: source}
        query = {"from": source, "join": [self.join() for _ in range(chance.randint(0, 3))]}
        if chance.random() < 0.7:
            query["where"] = self.conditions(self.column)
        is_grouped = chance.random() < 0.6
        items = [self.item() for _ in range(chance.randint(not is_grouped, 2))]
        if is_grouped:
            items += [self.total() for _ in range(chance.randint(1, 2))]
        kinds = {f"item{number}": kind for number, (_, kind) in enumerate(items)}
        query["select"] = [item | {"as": name} for (item, _), name in zip(items, kinds, strict=True)]
        if is_grouped and chance.random() < 0.3:
            query["group"] = [self.column()[0]]
        comparable = [(name, kind) for name, kind in kinds.items() if kind]
        if is_grouped and comparable and chance.random() < 0.4:
            query["having"] = self.conditions(lambda: chance.choice(comparable))
        query["order"] = [chance.choice(["", "-"]) + name for name in chance.sample(list(kinds), len(kinds))]
        if not is_grouped and (orders := [alias for alias, table in self.tables.items() if table == "orders"]):
            query["select"].append(f"{orders[0]}.id")
            query["select"].append(f"{orders[0]}.settings")
            query["order"].append(f"{orders[0]}.id")
        self.query = query | {"limit": chance.choice([2, 1000]), "offset": chance.choice([0, 0, 0, 1])}

    def may_use(self, is_withheld):
        """What is withheld is asked for seldom, so that most questions have an answer."""
        is_used = not is_withheld or self.chance.random() < 0.1
        self.probes |= is_used and is_withheld
        return is_used

    def join(self):
        while True:
            to, table = self.chance.choice(list(self.tables.items()))
            child, on, parent = self.chance.choice([each for each in REFERENCES if table in each])
            if self.may_use(on in WITHHELD):
                break
        alias = f"joined{len(self.tables)}"
        self.tables[alias] = parent if table == child else child
        join = {"table": self.tables[alias], "as": alias, "to": to, "on": on, "optional": self.chance.random() < 0.5}
        return join | ({"reverse": self.chance.random() < 0.5} if child == parent else {})

    def column(self):
        while True:
            alias, table = self.chance.choice(list(self.tables.items()))
            column, kind = self.chance.choice(list(TABLES[table].items()))
            if kind != "json" and self.may_use(column in WITHHELD):
                return f"{alias}.{column}", kind

    def item(self):
        column, kind = self.column()
        if kind == "time" and self.chance.random() < 0.5:
            return {self.chance.choice(["year", "month", "day", "hour"]): column}, None
        return {"column": column}, kind

    def total(self):
        if self.chance.random() < 0.2:
            return {"count": "*"}, "integer"
        column, kind = self.column()
        function = self.chance.choice(["count", "count_distinct", *TOTALS.get(kind, []) * 2])
        return {function: column}, "integer" if function in ("count", "count_distinct", "avg") else kind

    def conditions(self, pick, depth=2):
        shape = self.chance.choice(["one", "one", "and", "or", "or", "not"]) if depth else "one"
        if shape == "not":
            return {"not": self.conditions(pick, depth - 1)}
        if shape != "one":
            return {shape: [self.conditions(pick, depth - 1) for _ in range(2)]}
        name, kind = pick()
        operators = (
            ["eq", "ne", "in"] + ["lt", "lte", "gt", "gte"] * (kind != "flag") + ["contains"] * 3 * (kind == "text")
        )
        operator, values = self.chance.choice(operators), [cell(self.chance, kind) for _ in range(3)]
        if operator in ("eq", "ne", "in"):
            return {name: {operator: values if operator == "in" else values[0]}}
        return {name: {operator: self.chance.choice([value for value in KINDS[kind][1] if value is not None])}}
