"""Figures, and the rows of the table that compare them."""

from dataclasses import astuple, dataclass

PRODUCT = "mcp-wezterm"
HEADER = "| Work | Measured | Samples | Ratio | Target | Result |\n|---|---|---|---|---|---|"


def rounded(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def verdict(is_met: bool) -> str:
    return "met" if is_met else "**not met**"


@dataclass(frozen=True)
class Figure:
    label: str
    value: float
    unit: str
    samples: int

    def __str__(self) -> str:
        return f"{self.label} {rounded(self.value)} {self.unit}"


@dataclass(frozen=True)
class Row:
    work: str
    measured: str
    samples: str = ""
    ratio: str = ""
    target: str = ""
    verdict: str = ""

    def __str__(self) -> str:
        cells = (" ".join(cell.split()).replace("|", "\\|") for cell in astuple(self))
        return f"| {' | '.join(cells)} |"


def compare(work: str, top: Figure, bottom: Figure, target: str, is_met: bool) -> Row:
    samples = " / ".join(dict.fromkeys(f"{figure.samples:,}" for figure in (top, bottom)))
    ratio = rounded(top.value / bottom.value)
    return Row(work, f"{top} / {bottom}", samples, ratio, target, verdict(is_met))


def at_most(work: str, top: Figure, bottom: Figure, limit: float) -> Row:
    return compare(work, top, bottom, f"≤ {limit:g}", top.value <= limit * bottom.value)


def at_least(work: str, top: Figure, bottom: Figure, limit: float) -> Row:
    return compare(work, top, bottom, f"≥ {limit:g}", top.value >= limit * bottom.value)


def within(work: str, figure: Figure, limit: float) -> Row:
    target, is_met = f"≤ {limit:g} {figure.unit}", figure.value <= limit
    return Row(work, str(figure), f"{figure.samples:,}", "", target, verdict(is_met))
