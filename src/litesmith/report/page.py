"""The report as one HTML page that needs no network."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from litesmith.analysis.dynamic import Dynamism
from litesmith.compile.names import all_rules
from litesmith.compile.passes import PASSES
from litesmith.diagnostics.problems import Problem
from litesmith.diagnostics.rendering import render
from litesmith.diagnostics.wording import counted
from litesmith.ir import Model
from litesmith.options import Options
from litesmith.program import Program
from litesmith.report.budget import Budget, budget_rows
from litesmith.report.markup import Markup, bullets, chart, escaped, join, plot, table, tag
from litesmith.report.performance import layer_of, performance_sections
from litesmith.report.sizes import byte_size


def page(
    report: dict[str, Any],
    written: Path | None,
    errors: Sequence[Problem] = (),
    program: Program | None = None,
) -> str:
    model = program.model if program else None
    sections = {
        "Errors": errors and tag("pre", render(errors)),
        "Warnings": report["warnings"] and bullets(report["warnings"]),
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
            "Quantization error": "quantization" in report and _cost(report),
            **performance_sections(report, written),
            "Dynamic shapes": _causes(model),
        }
    sections |= {
        "Rules that fired": _rules(report),
        "From source nodes to operators": model and _map(report),
    }
    shown = {title: body for title, body in sections.items() if body}
    template = Template(files(__package__).joinpath("page.html").read_text("utf-8"))
    return template.substitute(
        title=escaped(report["name"]),
        headline=escaped(headline),
        links=join(tag("a", title, f'href="#s{n}"') for n, title in enumerate(shown)),
        sections=join(
            tag("section", join([tag("h2", title), body]), f'id="s{n}"')
            for n, (title, body) in enumerate(shown.items())
        ),
    )


def _interface(report: dict[str, Any]) -> Markup:
    rows = [
        (signature["key"], side[:-1], each["name"], each["type"])
        for signature in report["signatures"]
        for side in ("inputs", "outputs")
        for each in signature[side]
    ]
    return table(("Signature", "", "Name", "Type"), rows)


def _budget(budget: Budget) -> Markup:
    planner = "the file's memory plan" if budget.has_memory_plan else "the runtime"
    bound = f"The busiest step needs {budget.lower_bound:,} bytes."
    parts = [
        table(("", "Needed"), budget_rows(budget)),
        tag("p", f"The activations are placed by {planner}. {bound}"),
    ]
    if rows := [(each["operator"], each["layer"]) for each in budget.float_operators]:
        parts.append(table(("Float operator", "Layer"), rows))
    return join(parts)


def _operators(report: dict[str, Any]) -> Markup:
    counts = {when: report[f"operators_{when.lower()}"]["by_type"] for when in ("Before", "After")}
    longest = max((number for each in counts.values() for number in each.values()), default=1)
    halves = (
        tag("div", join([tag("h3", when), chart(each, "{:,}".format, longest)]))
        for when, each in counts.items()
    )
    return tag("div", join(halves), 'class="pair"')


def _weights(report: dict[str, Any]) -> Markup:
    sizes: Counter[str] = Counter()
    for operator in report["operators"]:
        sizes[layer_of(operator).removesuffix("/weights")] += operator["weight_bytes"]
    nonzero = {layer: size for layer, size in sizes.items() if size}
    return chart(nonzero, byte_size) if nonzero else tag("p", "The model has none.")


def _cost(report: dict[str, Any]) -> Markup:
    cost = report["quantization"]

    def shown(figure: str, name: str, form: str) -> str:
        return format(cost[figure][name], form) if name in cost[figure] else ""

    forms = {"outputs": ".2%", "cosines": ".4f", "decibels": ".1f", "top_class": ".0%"}
    outputs = [
        (name, *(shown(x, name, form) for x, form in forms.items())) for name in cost["outputs"]
    ]
    largest = f"Largest error on {counted(cost['samples'], 'sample')}"
    parts = [table(("Output", largest, "Cosine", "Signal to noise, dB", "Same top class"), outputs)]
    if cost["divergence"] is None:
        parts += [
            *_error_plot(cost["layers"], report["operators"]),
            tag("h3", "What each layer adds, as a relative root mean square"),
            chart({layer["name"]: layer["added"] for layer in cost["layers"]}, "{:.2%}".format),
        ]
    else:
        tokens = counted(cost["tokens"], "token")
        parts.append(tag("p", f"The mean KL divergence on {tokens} is {cost['divergence']:.2g}."))
    if cost["modes"]:
        parts += [
            tag("h3", "Layers in other modes"),
            table(("Layer", "Mode"), cost["modes"].items()),
        ]
    if reasons := cost["float_reasons"]:
        parts += [tag("h3", "What stayed float"), table(("Layer", "Why"), reasons.items())]
    return join(parts)


def _error_plot(layers: list[dict[str, Any]], operators: list[dict[str, Any]]) -> list[Markup]:
    steps: dict[str, int] = {}
    for step, each in enumerate(operators):
        for name in each["sources"]:
            steps.setdefault(name, step)
    ordered = sorted(layers, key=lambda layer: steps.get(layer["name"], len(operators)))
    points = [(x["name"], x["total"]) for x in ordered if math.isfinite(x["total"])]
    title = "The error after each layer, in the order in which they run"
    return [plot(title, points, "{:.2%}".format)] if points else []


def _causes(model: Model) -> Markup:
    causes = [cause for key in model.graphs for cause in Dynamism(model.outlines[key]).causes()]
    return bullets(dict.fromkeys(map(str, causes))) if causes else tag("p", "Every shape is fixed.")


def _rules(report: dict[str, Any]) -> Markup | None:
    summaries = {rule.name: rule.summary for each in PASSES for rule in all_rules(each, Options())}
    rows = [
        (each["name"], name, f"{count:,}", summaries.get(name, ""))
        for each in report["passes"]
        for name, count in Counter(each["rules"]).most_common()
    ]
    return table(("Pass", "Rule", "Times", ""), rows) if rows else None


def _map(report: dict[str, Any]) -> Markup:
    rows = [
        (
            f"{each['subgraph']}:{each['index']}",
            each["operator"],
            join(tag("div", s) for s in each["sources"]),
        )
        for each in report["operators"]
    ]
    search = Markup('<input type="search" aria-label="Search" placeholder="A node or an operator">')
    return join([search, table(("Index", "Operator", "Source nodes"), rows, 'id="map"')])
