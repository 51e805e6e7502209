"""The report as one HTML page that needs no network."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from litesmith.analysis.dynamic import Dynamism
from litesmith.compile.names import all_rules
from litesmith.compile.passes import PASSES
from litesmith.diagnostics.problems import Problem
from litesmith.diagnostics.rendering import render
from litesmith.diagnostics.wording import counted, printable
from litesmith.formats.opening import opened
from litesmith.ir import Model
from litesmith.options import Options
from litesmith.program import Program
from litesmith.report.budget import Budget, budget_rows
from litesmith.report.sizes import byte_size
from litesmith.runtimes import RunFailure, run

CHARTED = 20  # bars in a chart


class Markup(str):
    """Text that is HTML already. All other text is escaped."""


def page(
    report: dict[str, Any],
    written: Path | None,
    errors: Sequence[Problem] = (),
    program: Program | None = None,
) -> str:
    model = program.model if program else None
    sections = {
        "Errors": errors and _tag("pre", render(errors)),
        "Warnings": report["warnings"] and _list(report["warnings"]),
    }
    sections["Budget"] = "budget" in report and _budget(Budget(**report["budget"]))
    headline = f"Not converted: {counted(len(errors), 'problem')}"
    if model and written:
        before, after = (report[f"operators_{when}"]["total"] for when in ("before", "after"))
        headline = f"{before:,} operators became {after:,}, in {byte_size(written.stat().st_size)}"
        sections |= {
            "Inputs and outputs": _interface(report),
            "Operators": _operators(report),
            "Weights": _weights(report),
            "Quantization error": "quantization" in report and _cost(report["quantization"]),
            "XNNPACK partitions": "budget" not in report and _partitions(report, written),
            "Dynamic shapes": _causes(model),
        }
    sections |= {
        "Rules that fired": _rules(report),
        "From source nodes to operators": model and _map(report),
    }
    shown = {title: body for title, body in sections.items() if body}
    template = Template(files(__package__).joinpath("page.html").read_text("utf-8"))
    return template.substitute(
        title=_text(Path(report["options"]["model"]).name),
        headline=_text(headline),
        links=_join(_tag("a", title, f'href="#s{n}"') for n, title in enumerate(shown)),
        sections=_join(
            _tag("section", _join([_tag("h2", title), body]), f'id="s{n}"')
            for n, (title, body) in enumerate(shown.items())
        ),
    )


def _text(content: object) -> str:
    if isinstance(content, Markup):
        return content
    return escape("\n".join(map(printable, str(content).split("\n"))))


def _tag(name: str, content: object, attributes: str = "") -> Markup:
    return Markup(f"<{name} {attributes}>{_text(content)}</{name}>")


def _join(parts: Iterable[object]) -> Markup:
    return Markup("\n".join(map(_text, parts)))


def _list(items: Iterable[object]) -> Markup:
    return _tag("ul", _join(_tag("li", item) for item in items))


def _table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], attributes: str = ""
) -> Markup:
    head = _tag("thead", _tag("tr", _join(_tag("th", heading) for heading in headings)))
    body = _join(_tag("tr", _join(_tag("td", cell) for cell in row)) for row in rows)
    return _tag("table", _join([head, _tag("tbody", body)]), attributes)


def _chart(amounts: Mapping[str, float], label: Any, longest: float = 0) -> Markup:
    ranked = sorted(amounts.items(), key=lambda item: -item[1])
    longest = longest or max(amounts.values(), default=0) or 1
    cells: list[object] = []
    for name, amount in ranked[:CHARTED]:
        bar = _tag("i", "", f'style="width:{min(amount / longest, 1):.1%}"')
        cells += [_tag("span", name), _tag("span", bar), _tag("span", label(amount))]
    parts = [_tag("div", _join(cells), 'class="chart"')]
    if len(ranked) > CHARTED:
        parts.append(_tag("p", f"and {len(ranked) - CHARTED:,} smaller ones"))
    return _join(parts)


def _interface(report: dict[str, Any]) -> Markup:
    rows = [
        (signature["key"], side[:-1], each["name"], each["type"])
        for signature in report["signatures"]
        for side in ("inputs", "outputs")
        for each in signature[side]
    ]
    return _table(("Signature", "", "Name", "Type"), rows)


def _budget(budget: Budget) -> Markup:
    planner = "the file's memory plan" if budget.has_memory_plan else "the runtime"
    bound = f"The busiest step needs {budget.lower_bound:,} bytes."
    parts = [
        _table(("", "Needed"), budget_rows(budget)),
        _tag("p", f"The activations are placed by {planner}. {bound}"),
    ]
    if rows := [(each["operator"], each["layer"]) for each in budget.float_operators]:
        parts.append(_table(("Float operator", "Layer"), rows))
    return _join(parts)


def _operators(report: dict[str, Any]) -> Markup:
    counts = {when: report[f"operators_{when.lower()}"]["by_type"] for when in ("Before", "After")}
    longest = max((number for each in counts.values() for number in each.values()), default=1)
    halves = (
        _tag("div", _join([_tag("h3", when), _chart(each, "{:,}".format, longest)]))
        for when, each in counts.items()
    )
    return _tag("div", _join(halves), 'class="pair"')


def _layer(operator: dict[str, Any]) -> str:
    return str((operator["sources"] or [operator["operator"]])[-1])


def _weights(report: dict[str, Any]) -> Markup:
    sizes: Counter[str] = Counter()
    for operator in report["operators"]:
        sizes[_layer(operator).removesuffix("/weights")] += operator["weight_bytes"]
    nonzero = {layer: size for layer, size in sizes.items() if size}
    return _chart(nonzero, byte_size) if nonzero else _tag("p", "The model has none.")


def _cost(cost: dict[str, Any]) -> Markup:
    def shown(figure: str, name: str, form: str) -> str:
        return format(cost[figure][name], form) if name in cost[figure] else ""

    forms = {"outputs": ".2%", "cosines": ".4f", "decibels": ".1f", "top_class": ".0%"}
    outputs = [
        (name, *(shown(x, name, form) for x, form in forms.items())) for name in cost["outputs"]
    ]
    largest = f"Largest error on {counted(cost['samples'], 'sample')}"
    parts = [
        _table(("Output", largest, "Cosine", "Signal to noise, dB", "Same top class"), outputs)
    ]
    if cost["divergence"] is None:
        parts += [
            _tag("h3", "What each layer adds, as a relative root mean square"),
            _chart({layer["name"]: layer["added"] for layer in cost["layers"]}, "{:.2%}".format),
        ]
    else:
        tokens = counted(cost["tokens"], "token")
        parts.append(_tag("p", f"The mean KL divergence on {tokens} is {cost['divergence']:.2g}."))
    if cost["modes"]:
        parts += [
            _tag("h3", "Layers in other modes"),
            _table(("Layer", "Mode"), cost["modes"].items()),
        ]
    if reasons := cost["float_reasons"]:
        parts += [_tag("h3", "What stayed float"), _table(("Layer", "Why"), reasons.items())]
    return _join(parts)


def _partitions(report: dict[str, Any], written: Path) -> Markup:
    try:
        with opened(written, Options()) as (model, _):  # which takes it out of any container
            assert isinstance(model, Path)
            count, left = run("litert.delegation", str(model.resolve()))
    except RunFailure as failure:
        return _tag("p", f"LiteRT could not load the model here: {failure}")
    first = [each for each in report["operators"] if each["subgraph"] == 0]
    rows = [(index, first[index]["operator"], _layer(first[index])) for index in left]
    words = f"The first subgraph runs in {counted(count, 'partition')}. "
    if not rows:
        return _tag("p", words + "XNNPACK takes every operator.")
    table = _table(("Index", "Operator", "Source"), rows)
    return _join([_tag("p", words + "These operators stay outside:"), table])


def _causes(model: Model) -> Markup:
    causes = [cause for key in model.graphs for cause in Dynamism(model.outlines[key]).causes()]
    return _list(dict.fromkeys(map(str, causes))) if causes else _tag("p", "Every shape is fixed.")


def _rules(report: dict[str, Any]) -> Markup | None:
    summaries = {rule.name: rule.summary for each in PASSES for rule in all_rules(each, Options())}
    rows = [
        (each["name"], name, f"{count:,}", summaries.get(name, ""))
        for each in report["passes"]
        for name, count in Counter(each["rules"]).most_common()
    ]
    return _table(("Pass", "Rule", "Times", ""), rows) if rows else None


def _map(report: dict[str, Any]) -> Markup:
    rows = [
        (
            f"{each['subgraph']}:{each['index']}",
            each["operator"],
            _join(_tag("div", s) for s in each["sources"]),
        )
        for each in report["operators"]
    ]
    search = Markup('<input type="search" aria-label="Search" placeholder="A node or an operator">')
    return _join([search, _table(("Index", "Operator", "Source nodes"), rows, 'id="map"')])
