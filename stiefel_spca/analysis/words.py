"""The findings as sentences, for the terminal and for the report."""

import math
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from stiefel_spca.analysis.choices import category_names, logged_variables
from stiefel_spca.analysis.groups import Group
from stiefel_spca.analysis.meanings import Meaning
from stiefel_spca.analysis.records import Findings
from stiefel_spca.analysis.scored_rows import LASTING, Rows
from stiefel_spca.analysis.sentences import Sentence, counted, figure, in_words
from stiefel_spca.analysis.sheet import ASKED, LABEL, WEIGHTS, Sheet
from stiefel_spca.preparation.recoding import Logarithm, Step
from stiefel_spca.preparation.steps import USUAL_FRACTION
from stiefel_spca.results.summary import keeping_fraction, listed

_MEANINGS = 3  # columns that are named for each component
_MEMBERS = 8  # rows of a group that are all named
_MANY_LEVELS = 20  # each level adds about as much variance as a column of numbers
_EXACT = 2000  # with more rows some are surely misassigned, so a group's size is given as a share


def text_of(found: Findings) -> str:
    """All that the command prints of a fit."""
    table, summary = found.rows.table, found.rows.summary()
    source = "" if table.path is None else f"{table.path.name}: "
    lines = [f"{source}{line}" for line in table.account()]
    lines += [f"{each}." for each in (*_hints(table), *method_of(found), *results_of(found))]
    lines += ["", "      variables   share  together  largest loadings"]
    summed = np.cumsum(summary.adjusted)
    for j, largest in enumerate(summary.bands or summary.largest):
        line = f"PC{j + 1:<4}{summary.nonzeros[j]:>9}{summary.adjusted[j]:>8.1%}{summed[j]:>10.1%}"
        lines.append(f"{line}  {listed(largest, 62)}")
    return "\n".join(lines)


def method_of(found: Findings) -> Iterator[str]:
    """How the table was treated, and what another treatment might suit."""
    table, choices, axis = found.rows.table, found.choices, found.rows.axis
    option = table.option
    yield from of_the_table(table, choices.steps)
    if found.constant:
        yield (
            f"Constant here: {in_words('', found.constant, 8)}. Such a column has no weight, and "
            "a new row in which it has changed is flagged"
        )
    yield from _of_the_categories(table)
    if choices.weights is not None:
        names = [name for name, column in table.aside.items() if column.reason == WEIGHTS]
        yield f"Weighted each row by its {names[0]}" if names else "Weighted the rows"
    columns = "column of numbers" if table.factors else "column"
    if table.is_measured.any() and choices.scale:
        advice = "" if axis is None else f"spectra often take {option('scale', False)}"
        yield Sentence(f"Scaled each {columns} by its spread, so that units do not matter", advice)
    elif table.is_measured.any():
        yield f"Kept each {columns} in its own units"
    if axis is not None and axis.others.size:
        others = in_words("", [table.variables[j] for j in axis.others])
        advice = f"or give them to {option('ignore')}"
        yield Sentence(f"Fitted {others} along with the spectra", advice)
    if found.skewed:
        yield Sentence(
            f"Strongly skewed, so that large values weigh heavily: {in_words('', found.skewed, 8)}",
            f"{option('log')} may suit those that are above zero",
        )
    yield from _of_the_fit(found)


def results_of(found: Findings) -> Iterator[str]:
    """What the components hold and mean, and which rows stand apart."""
    yield _of_the_shares(found)
    certificate = found.fitted.certificate
    if certificate is not None and certificate.optimal:
        yield "It is proved that no other choice of so many variables holds more"
    elif certificate is not None:
        least = math.floor(1000 * (1 - certificate.gap)) / 1000
        yield f"That is at least {least:.1%} of the most that so many variables can hold"
    yield from _of_the_axes(found)
    yield from _of_the_groups(found)
    if found.choices.cells:
        yield _of_the_cells(found)
    yield verdict(found.rows)


def of_the_table(table: Sheet, steps: tuple[Step, ...]) -> Iterator[str]:
    """The size of the table, how much of it is missing, and its recoding."""
    holes = table.holes[~table.is_empty]
    read = f"Read {counted(len(holes), 'row')} of {counted(holes.shape[1], 'variable')}"
    if holes.any():
        count = f"{holes.sum():,} ({100 * holes.mean():.2g}%)"
        yield f"{read}. Missing cells: {count}, each estimated from the rest of its row"
    else:
        yield f"{read}, with no cell missing"
    for step in steps:
        if isinstance(step, Logarithm):
            yield f"Took the logarithm of {in_words('', logged_variables(table, steps), 12)}"
        else:
            yield "Centred and scaled each row (standard normal variate)"


def verdict(rows: Rows) -> str:
    """How many rows are flagged, and the worst of them."""
    check, n = rows.check, int(np.sum(~rows.table.is_empty))
    worst, is_unseen = check.worst, rows.unseen.any(axis=1)
    text = f"Flagged {len(worst):,} of {counted(n, 'row')} ({len(worst) / n:.1%})"
    if rows.has_distances:
        text += f"; of rows like the rest, about {100 * check.rate:g}% are flagged"
    else:
        text += "; among categories alone, only a level that the fit never saw is flagged"
    changed = np.sum(check.changed & ~is_unseen)
    if changed:
        text += f". A change in a column that was constant flags {changed:,}, at any distance"
    if is_unseen.any():
        levels = [f"{name} ({count:,})" for name, count in rows.unseen_levels()]
        text += (
            f". Of those, {is_unseen.sum():,} had a level new to the fit: {in_words('', levels)}"
        )
    if not (worst.size and rows.has_distances):
        return text
    return f"{text}. Worst: {in_words('', [rows.names[i] for i in worst[:5]])}"


def alarms_of(rows: Rows) -> Iterator[str]:
    """For new rows: the sensors without values, the first lasting alarm, and the main causes."""
    last_row = len(rows.names) - 1
    for (first, last), names in list(rows.silences().items())[:5]:
        until = "on" if last == last_row else f"to {rows.names[last]}"
        is_always = first == 0 and last == last_row
        when = "in any row" if is_always else f"from {rows.names[first]} {until}"
        verb = "has" if len(names) == 1 else "have"
        silent = in_words("", names, 8)
        yield f"Silent: {silent} {verb} no value {when}, so a fault there would go unseen"
    if rows.onset is None:
        yield f"No alarm lasts for {LASTING} rows on end"
    else:
        yield (
            f"The first lasting alarm, of {LASTING} or more rows on end, begins at "
            f"{rows.names[rows.onset]}. From there on, "
            f"{rows.check.flagged[rows.onset :].mean():.0%} of the rows are flagged"
        )
    tally = [f"{name} ({count:,})" for name, count in rows.tally()[:3]]
    if tally:
        yield f"Main causes, with their numbers of flagged rows: {in_words('', tally)}"


def _hints(table: Sheet) -> Iterator[str]:
    """How to fit what was set aside."""
    unasked = [
        column
        for name, column in table.aside.items()
        if column.reason not in (ASKED, LABEL, WEIGHTS, "empty") and name not in table.factors
    ]
    if any(column.numbers is not None for column in unasked):
        yield f"To fit a column of numbers that was set aside, give it to {table.option('keep')}"
    if not table.factors and category_names(table, True):
        yield f"To fit the categories too, pass {table.option('categories', True)}"


def _of_the_categories(table: Sheet) -> Iterator[str]:
    nominal = {name: each for name, each in table.factors.items() if not each.is_ordered}
    ranked = [name for name in table.factors if name not in nominal]
    if nominal:
        levels = counted(sum(len(factor.levels) for factor in nominal.values()), "level")
        method = "factor analysis of mixed data"
        if len(nominal) == len(table.variables):
            method = "multiple correspondence analysis"
        yield f"Fitted as categories, with {levels}, as in {method}: {in_words('', [*nominal], 8)}"
    if ranked:
        yield f"Fitted by the ranks of their levels: {in_words('', ranked, 8)}"
    for name, factor in nominal.items():
        spellings: dict[str, list[str]] = {}
        for level in map(str, factor.levels):
            spellings.setdefault(" ".join(level.casefold().split()), []).append(repr(level))
        alike = next((each for each in spellings.values() if len(each) > 1), None)
        if alike is not None:
            fact = f"Took {in_words('', alike)} under {name} as different levels"
            yield Sentence(fact, "if they are one, spell them alike")


def _of_the_fit(found: Findings) -> Iterator[str]:
    choice, choices, table = found.fitted.choice, found.choices, found.rows.table
    if choice is not None and choice.k:
        reason = ", as no more stand out from noise"
        if choice.significant > choice.k:
            reason = (
                f" of the {choice.significant} that stand out from noise, as the rest are slight"
            )
        elif choice.significant == len(choice.limits) < len(choice.variance_ratio):
            reason = ", which all stand out from noise; no more were tested"
        yield Sentence(
            f"Chose {counted(choice.k, 'component')}{reason}", f"or pass {table.option('k')}"
        )
    kinds = {"robust": "robust PCA", "geometric": "ordinary PCA"}
    line = f"Fitted {kinds.get(choices.fit, f'the {choices.fit.title()} model')}"
    if choices.counts:
        each = "each component" if len(choices.counts) == 1 else "the components"
        line += f" with {in_words('', choices.counts, 30)} variables in {each}"
    if found.rows.has_distances or choices.counts:
        yield line
    if found.rows.has_distances and len(found.rows.columns) > len(table.variables):
        yield "Judged each row by its numbers alone, so that a rare level is no outlier"


def _of_the_shares(found: Findings) -> str:
    result = found.fitted.result
    shares, weights = result.explained_variance_ratio, result.parameters.get("sample_weights")
    hold = "One component holds" if len(shares) == 1 else f"{len(shares)} components hold"
    whose = "all the rows"
    if weights is not None and not weights.all():
        whose = f"the {np.count_nonzero(weights):,} rows that were fitted"
    if weights is not None and np.ptp(weights[weights > 0]) > 0:
        whose += ", with less weight on the outlying ones"
    text = f"{hold} {shares.sum():.1%} of the variance of {whose}"
    if len(found.rows.columns) > len(found.rows.variables) + _MANY_LEVELS and shares.sum() < 0.5:
        text += ". Such shares are always small among many levels, as each adds to the variance"
    return text


def _of_the_axes(found: Findings) -> Iterator[str]:
    _, meanings, trend, totals = found.axes
    table = found.rows.table
    if trend is not None:
        name, correlation = trend
        course = f"with {name}" if name else "from the first row to the last"
        yield (
            f"PC1 is little more than a trend: it {'rises' if correlation > 0 else 'falls'} "
            f"{course} (rank correlation {abs(correlation):.2f}). Series that drift over time look "
            "related even if they are not, so their changes may say more than their levels"
        )
    if totals is not None:
        is_spectrum = found.rows.axis is not None
        yield Sentence(
            f"PC1 is little more than each row's total (rank correlation {totals:.2f}), so it "
            "tells rows apart by their overall size, and the later components by their make-up",
            f"{table.option('snv', True)} takes the size out" if is_spectrum else "",
        )
    opening = "Of the columns that were not fitted, "
    for component, some in groupby(meanings, lambda meaning: meaning.component):
        parts = [_of_a_meaning(meaning) for meaning in some][:_MEANINGS]
        explained = in_words("", parts)
        yield f"{opening}PC{component + 1} explains {explained}"
        opening = ""


def _of_a_meaning(meaning: Meaning) -> str:
    if meaning.ends is None:
        course = "which rises with it" if meaning.rises else "which falls as it rises"
    else:
        course = f"from {meaning.ends[0]} at its low end to {meaning.ends[1]} at its high end"
    return f"{meaning.share:.0%} of {meaning.column} ({course})"


def _of_the_groups(found: Findings) -> Iterator[str]:
    """The separate groups of rows, each with the option that would treat it differently."""
    fit, table = found.fitted, found.rows.table
    if fit.fraction is None:
        return
    n = len(table.lines)
    for number, group in enumerate(found.groups, start=1):
        size, whose = int(group.rows.sum()), _of_the_class(group)
        if group.is_left_out:
            keeping = table.option("inlier_fraction", max(keeping_fraction(size, n), fit.fraction))
            fact = f"{size:,} rows form a separate group, and were left out{whose}"
            yield Sentence(fact, f"{keeping} would keep them")
        else:
            many = f"{size:,}" if n <= _EXACT else f"About {size / n:.0%} of the"
            yield Sentence(
                f"{many} rows form a separate group{whose}. It is too large to be taken for "
                "outliers, and was fitted with the rest",
                f"{table.option('inlier_fraction', 0.5)} lets it be left out",
            )
        traits = [
            f"{'higher' if own > others else 'lower'} {name} "
            f"(median {figure(own)}, against {figure(others)})"
            for name, own, others in group.traits
        ]
        name = "That group" if len(found.groups) == 1 else f"Group {number}"
        name += _of_the_members(group, found.rows.names)
        if traits:
            yield f"{name} is set apart by {in_words('', traits)}"
        else:
            yield f"{name} differs from the rest in no one variable, but in how they combine"
    single = int(np.sum(fit.result.parameters["groups"] < 0))
    if single:
        also = " as well" if any(group.is_left_out for group in found.groups) else ""
        verb = "was" if single == 1 else "were"
        yield f"{counted(single, 'outlying row')} {verb} left out of the fit{also}"
    named = [group.level for group in found.groups if not group.is_left_out]
    label = next((name for name, column in table.aside.items() if column.reason == LABEL), None)
    for level in (level for level in fit.spared if level not in named):
        yield Sentence(
            f"The rows whose {label} is {level} lie apart from the rest, and were fitted with it",
            f"{table.option('inlier_fraction', USUAL_FRACTION)} would leave them out",
        )


def _of_the_members(group: Group, names: list[str]) -> str:
    """A clause that names the group's rows, if they are consecutive or few."""
    members = np.flatnonzero(group.rows)
    if members[-1] - members[0] == len(members) - 1:
        return f", which runs from {names[members[0]]} to {names[members[-1]]},"
    if len(members) <= _MEMBERS:
        return f", of {in_words('', [names[i] for i in members], _MEMBERS)},"
    return ""


def _of_the_class(group: Group) -> str:
    if group.column is None:
        return ""
    return f": {'all' if group.share == 1 else 'most'} have {group.column} {group.level}"


def _of_the_cells(found: Findings) -> str:
    counts, variables = found.corrupt.sum(axis=0), found.rows.variables
    if not counts.any():
        return "No single cell lies far from what the rest of its row predicts"
    worst = [j for j in np.argsort(-counts, kind="stable")[:3] if counts[j]]
    return (
        f"Replaced {counted(int(counts.sum()), 'cell')} ({100 * found.corrupt.mean():.2g}%) "
        "that lay far from what the rest of the row predicts, most often under "
        f"{in_words('', [f'{variables[j]} ({counts[j]:,})' for j in worst])}"
    )
