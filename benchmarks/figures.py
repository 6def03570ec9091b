"""Prints figures as the rows of one table: work, ours, peer, ratio, target, and whether it is met."""

_ROW = "{:58} {:>16} {:>16} {:>7}  {:13} {}"


def _amount(value: float, unit: str) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f} {unit}"


def heading(title: str, ours: str = "ours", peer: str = "peer") -> None:
    print("\n" + _ROW.format(title, ours, peer, "ratio", "target", "").rstrip(), flush=True)


def row(
    work: str, ours: float, peer: float, unit: str, *, at_least: float | None = None, at_most: float | None = None
) -> None:
    """The ratio is ours over the peer's. A row without a target is for information."""
    ratio, target, verdict = ours / peer, "", ""
    if at_least is not None:
        target, verdict = f"at least {at_least:g}", "met" if ratio >= at_least else "missed"
    elif at_most is not None:
        target, verdict = f"at most {at_most:g}", "met" if ratio <= at_most else "missed"
    cells = (work, _amount(ours, unit), _amount(peer, unit), f"{ratio:.2f}", target, verdict)
    print(_ROW.format(*cells).rstrip(), flush=True)
