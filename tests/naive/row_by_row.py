"""Which rule decides a row, worked out one cell at a time on Python's own values."""

from datetime import UTC, date, datetime, time


def comparable(value):
    if isinstance(value, datetime):
        return value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
    if isinstance(value, date):
        return datetime.combine(value, time())
    return value if isinstance(value, str) else float(value)


def holds(condition, cell):
    operator = str(condition.operator)
    if cell is None or cell != cell:
        return operator == "is null"
    if operator in ("is null", "is not null"):
        return operator == "is not null"
    cell, values = comparable(cell), [comparable(value) for value in condition.values]
    return {
        "<=": cell <= values[0],
        "<": cell < values[0],
        ">=": cell >= values[0],
        ">": cell > values[0],
        "in": cell in values,
        "not in": cell not in values,
    }[operator]


def deciding_rule(rules, row):
    for position, rule in enumerate(rules.rules):
        if all(holds(condition, row[condition.column]) for condition in rule.conditions):
            return position
    return len(rules.rules)
