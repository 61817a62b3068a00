"""Figures beside the bounds that they are meant to keep."""

from dataclasses import dataclass

MIB = 1 << 20
GIB = 1 << 30


@dataclass(frozen=True)
class Finding:
    what: str
    value: float
    at_most: float | None = None
    at_least: float | None = None
    digits: int = 2

    def verdict(self) -> list[str]:
        if self.at_most is not None:
            return [f"at most {self.at_most:.4g}", "ok" if self.value <= self.at_most else "MISSED"]
        if self.at_least is not None:
            return [f"at least {self.at_least:.4g}", "ok" if self.value >= self.at_least else "MISSED"]
        return []


def memory_finding(what: str, added: int, share: float) -> Finding:
    """Moving state may add the worker's share of it, and 256 MiB for pieces in flight."""
    return Finding(f"{what}, MiB", added / MIB, at_most=share / MIB + 256)


def table(findings: list[Finding]) -> list[list[str]]:
    return [
        ["measured", "", "aim"],
        *([each.what, f"{each.value:.{each.digits}f}", *each.verdict()] for each in findings),
    ]
