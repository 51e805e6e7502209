"""HTML from text, which is escaped unless it is HTML already."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from html import escape

from litesmith.diagnostics.wording import printable

CHARTED = 20  # bars in a chart
PLOTTED = 300  # columns in a plot
NAMED = 12  # columns, up to which each has room for its name


class Markup(str):
    """Text that is HTML already. All other text is escaped."""


def escaped(content: object) -> str:
    if isinstance(content, Markup):
        return content
    return escape("\n".join(map(printable, str(content).split("\n"))))


def tag(name: str, content: object, attributes: str = "") -> Markup:
    return Markup(f"<{name} {attributes}>{escaped(content)}</{name}>")


def join(parts: Iterable[object]) -> Markup:
    return Markup("\n".join(map(escaped, parts)))


def bullets(items: Iterable[object]) -> Markup:
    return tag("ul", join(tag("li", item) for item in items))


def table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], attributes: str = ""
) -> Markup:
    head = tag("thead", tag("tr", join(tag("th", heading) for heading in headings)))
    body = join(tag("tr", join(tag("td", cell) for cell in row)) for row in rows)
    return tag("table", join([head, tag("tbody", body)]), attributes)


def chart(
    amounts: Mapping[str, float],
    label: Callable[[float], str],
    longest: float = 0,
    bars: int = CHARTED,
) -> Markup:
    """The largest amounts as bars, each with its name."""
    ranked = sorted(amounts.items(), key=lambda item: -item[1])
    longest = longest or max(amounts.values(), default=0) or 1
    cells: list[object] = []
    for name, amount in ranked[:bars]:
        bar = tag("i", "", f'style="width:{min(amount / longest, 1):.1%}"')
        cells += [tag("span", name), tag("span", bar), tag("span", label(amount))]
    parts = [tag("div", join(cells), 'class="chart"')]
    if len(ranked) > bars:
        parts.append(tag("p", f"and {len(ranked) - bars:,} smaller ones"))
    return join(parts)


def plot(
    title: str,
    points: Sequence[tuple[str, float]],
    label: Callable[[float], str],
    marked: Collection[int] = (),
) -> Markup:
    """A column for each named amount, in order. Those at the `marked` positions stand out.

    Where there are too many, a column shows the largest of its neighbours.
    """
    highest = max(amount for _, amount in points)
    width = math.ceil(len(points) / PLOTTED)
    columns = []
    for x, start in enumerate(range(0, len(points), width)):
        position = max(range(start, min(start + width, len(points))), key=lambda n: points[n][1])
        name, amount = points[position]
        height = 100 * max(amount, 0) / (highest or 1)
        kind = "marked" if position in marked else "plain"
        parts = [
            tag("title", f"{name}: {label(amount)}"),
            tag("rect", "", f'class="slot" x="{x}" width="1" height="100"'),
            tag(
                "rect",
                "",
                f'class="{kind}" x="{x}.1" y="{100 - height:.1f}" width=".8" height="{height:.1f}"',
            ),
        ]
        columns.append(tag("g", join(parts)))
    frame = f'viewBox="0 0 {len(columns)} 100" preserveAspectRatio="none"'
    cells = [
        tag("div", join(tag("span", x) for x in (label(highest), "0")), 'class="scale"'),
        tag("svg", join(columns), f'{frame} role="img" aria-label="{escape(title)}"'),
    ]
    if len(points) <= NAMED:
        cells.append(tag("div", join(tag("span", name) for name, _ in points), 'class="names"'))
    cells.append(tag("figcaption", title))
    return tag("figure", join(cells))
