"""Answers a question whose inputs are uncertain, from the request's values to its report."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from runout.core.errors import InvalidInputError, Notice, TooLargeError, refusal
from runout.core.fields import Array, Category, Choice, Number, Quantity
from runout.core.findings import notices_by_row
from runout.core.model import Model
from runout.core.task import Task
from runout.core.uncertainty.distributions import Distribution, Varied, VariedChoice, VariedNumber
from runout.core.uncertainty.sampling import Curve, Draws, Sampler, SobolIndex, curves, sobol_indices
from runout.core.uncertainty.summary import (
    Spread,
    class_probabilities,
    exceedance,
    reach_probability,
    remarks,
    spread_of,
)

MOST_SAMPLES = 100_000
MOST_EVALUATIONS = 1_000_000
_MOST_REFUSED = 0.5
_LEAST_KEPT = 0.99
_NOISY_INDEX = 0.05


class SamplingOptions(BaseModel):
    """How to sample, and what to report."""

    samples: int = Field(4096, ge=64, le=MOST_SAMPLES, description="Cases to draw. A power of two is best.")
    seed: int = Field(0, ge=0, lt=2**32, description="The same seed gives the same answer.")
    output: str | None = Field(
        None,
        description="The output that `threshold` and the sensitivities concern. By default the headline.",
    )
    threshold: float | None = Field(None, description="Gives the probability that the output passes this.")
    sensitivity: Literal["linear", "log", "auto", "none"] = Field(
        "linear",
        description="Sobol indices of the output, of its logarithm (steadier for wide spreads), or none. "
        "`auto` takes the logarithm if the output spans a factor of ten.",
    )


class Analysis(BaseModel):
    """What the samples show."""

    samples: int
    seed: int
    evaluations: int = Field(description="The cases that the model answered, the Sobol design's included.")
    in_range: bool = Field(description="False if any sample left the range in which the model has evidence.")
    out_of_range_share: float = Field(description="The share of the answered samples that did.")
    refused_share: float = Field(description="The share of samples that got no answer.")
    outputs: dict[str, Spread | None] = Field(description="Null where an optional input was not given.")
    classes: dict[str, dict[str, float] | None] = Field(description="The probability of each label.")
    output: str = Field(description="The output that the fields below concern.")
    threshold: float | None
    exceedance_probability: float | None = Field(
        description="The chance that the output passes `threshold`. Never arriving passes any time."
    )
    reach_probability: float | None = Field(
        description="The chance that the slide reaches `distance_m`. Null where that is not asked."
    )
    sensitivity: Literal["linear", "log", "none"] = Field(description="The scale of the Sobol indices.")
    sobol: list[SobolIndex] | None
    one_at_a_time: list[Curve]
    warnings: list[Notice]


def analyse(
    task: Task, model: Model, inputs: Mapping[str, Any], options: SamplingOptions, level: float
) -> Analysis:
    """Sample the inputs and the model's error, and report the spread of the outputs and its causes.

    Each of `inputs` is a value, a `Distribution`, or for a choice, weights by label.
    """
    sampler = _sampler_for(task, model, inputs)
    evaluations = _evaluations(sampler, options)
    first, second = sampler.points(options.samples, options.seed)
    draws = sampler.draw(first)
    findings = draws.scored.findings
    if (refused_share := float(findings.refused.mean())) > _MOST_REFUSED:
        raise _mostly_refused(draws)
    spreads = {o.name: spread_of(draws, o, level) for o in task.outputs if isinstance(o, Quantity)}
    _refuse_lower_limits(task, spreads)
    reach = reach_probability(draws)
    output = _chosen_output(task, options, spreads, reach)
    _check_threshold(task, output, options.threshold)
    warnings = [
        *remarks(findings.errors, options.samples, "No answer for"),
        *remarks(findings.warnings, options.samples, "In"),
        *_counted_as_worst(draws),
        *_truncation_warnings(sampler),
        *_partial_output_warnings(spreads),
        *_output_warnings(output, spreads, model, options),
    ]

    scale = options.sensitivity
    if scale == "auto":
        scale = "log" if _spans_a_factor_of_ten(task, output, draws) else "linear"

    def on_scale(cases: Draws) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(cases.values[output]) if scale == "log" else cases.values[output]

    sobol = None
    if scale != "none":
        sobol = sobol_indices(
            sampler, lambda points: on_scale(sampler.draw(points)), first, second, on_scale(draws)
        )
        warnings += _sobol_warnings(sobol, scale)
    outside = ~findings.in_range[~findings.refused]
    return Analysis(
        samples=options.samples,
        seed=options.seed,
        evaluations=evaluations,
        in_range=not (outside.any() or draws.at_worst.any()),
        out_of_range_share=outside.mean(),
        refused_share=refused_share,
        outputs=spreads,
        classes={o.name: class_probabilities(draws, o) for o in task.outputs if isinstance(o, Category)},
        output=output,
        threshold=options.threshold,
        exceedance_probability=None
        if options.threshold is None
        else exceedance(draws, output, options.threshold),
        reach_probability=reach,
        sensitivity=scale,
        sobol=sobol,
        one_at_a_time=curves(sampler, output),
        warnings=warnings,
    )


def _sampler_for(task: Task, model: Model, inputs: Mapping[str, Any]) -> Sampler:
    varied: dict[str, Varied] = {}
    for name, field in task.fields.items():
        given = inputs.get(name)
        if isinstance(field, Number) and isinstance(given, Distribution):
            varied[name] = VariedNumber(field, given)
        elif isinstance(field, Choice) and isinstance(given, Mapping):
            varied[name] = VariedChoice.of(field, given)
    known = {name: value for name, value in inputs.items() if name not in varied}
    return Sampler(task, model, task.columns_of(known), varied)


def _evaluations(sampler: Sampler, options: SamplingOptions) -> int:
    """Return how many cases the analysis will score, and refuse it if they are too many."""
    passes = 1 if options.sensitivity == "none" else len(sampler.factors) + 2
    if passes * options.samples > MOST_EVALUATIONS:
        raise TooLargeError(
            f"Sobol indices of {len(sampler.varied)} inputs need {passes} evaluations a sample, and the "
            f"limit is {MOST_EVALUATIONS:,} in all. Ask for samples={MOST_EVALUATIONS // passes} "
            "or sensitivity=none."
        )
    return passes * options.samples


def _mostly_refused(draws: Draws) -> InvalidInputError:
    """Return the error for too many refused samples, worded as for a single request if all were."""
    findings = draws.scored.findings
    if findings.refused.all():
        return InvalidInputError.of(*notices_by_row(findings.errors)[0])
    return InvalidInputError.of(*remarks(findings.errors, len(findings.refused), "No answer for"))


def _refuse_lower_limits(task: Task, spreads: Mapping[str, Spread | None]) -> None:
    """Refuse the analysis if a required output is null in a sample, for lack of an upper bound."""
    for output in task.outputs:
        if not output.optional and (spread := spreads.get(output.name)) and spread.share_of_cases < 1:
            raise InvalidInputError(
                f"{output.name} has no upper bound for these inputs, so it has no spread. "
                "A single prediction gives its lower limit, and the reason."
            )


def _chosen_output(
    task: Task, options: SamplingOptions, spreads: Mapping[str, Spread | None], reach: float | None
) -> str:
    """Return the name of the output that the threshold and the sensitivities concern."""
    given = {name: spread for name, spread in spreads.items() if spread}
    if not given:
        raise InvalidInputError(
            "Every amount is null for these inputs, so none has a spread. A single prediction says why."
        )
    if options.output is None:
        headline = next(name for name in (*task.headline, *given) if name in given)
        if options.threshold is not None and _is_ambiguous(task, headline, options.threshold, given):
            message = f"Say which output the threshold is for. Name one of: {', '.join(given)}."
            raise refusal("ambiguous_output", "output", message)
        return headline
    if options.output not in given:
        declared = options.output in spreads
        fault = "is null for these inputs" if declared else "is not an amount that this task gives"
        if declared and reach == 0:
            fault += ", since the slide reaches that place in none of the samples"
        message = f'"{options.output[:60]}" {fault}. Name one of: {", ".join(given)}.'
        raise refusal("unknown_output", "output", message)
    return options.output


def _is_probability(task: Task, output: str) -> bool:
    return any(o.name == output and isinstance(o, Quantity) and o.is_probability for o in task.outputs)


def _spans_a_factor_of_ten(task: Task, output: str, draws: Draws) -> bool:
    """Whether an amount is always positive, and its middle 90% spans a factor of ten or more."""
    least, low, high = np.nanquantile(draws.values[output], [0, 0.05, 0.95], method="nearest")
    return bool(least > 0 and high >= 10 * low) and not _is_probability(task, output)


def _check_threshold(task: Task, output: str, threshold: float | None) -> None:
    """Refuse a threshold above 1 on a probability: it is likely a percentage, and would give a false 0."""
    if _is_probability(task, output) and threshold is not None and threshold > 1:
        message = (
            f"{threshold:.12g} is not possible: {output} is a probability, from 0 to 1. "
            "Give a share such as 0.5 for 50%, or name another amount as output."
        )
        raise refusal("impossible", "threshold", message)


def _is_ambiguous(task: Task, headline: str, threshold: float, given: Mapping[str, Spread]) -> bool:
    """Whether a threshold that names no output may be meant for another one than the headline.

    It may if the task's first choice of headline is null, or if the headline hardly ever passes the
    threshold while another output does. Answering would then risk a false 0.
    """
    tops = {name: spread.quantiles["p99"] for name, spread in given.items()}
    passing = {name for name, top in tops.items() if top is None or top > threshold}
    second_choice = len(given) > 1 and task.headline[:1] != (headline,)
    return second_choice or (bool(passing) and headline not in passing)


def _output_warnings(
    output: str, spreads: Mapping[str, Spread | None], model: Model, options: SamplingOptions
) -> Iterator[Notice]:
    if not getattr(spreads[output], "includes_model_error", False):
        message = f"{model.name} gives no bounds for {output}, so its spread is too narrow."
        yield Notice("no_model_error", output, message)
    if options.threshold is not None and options.output is None and sum(map(bool, spreads.values())) > 1:
        message = f"The threshold was compared with {output}. To choose another amount, name it as output."
        yield Notice("output_assumed", "output", message)


def _counted_as_worst(draws: Draws) -> Iterator[Notice]:
    if share := draws.at_worst.mean():
        message = (
            f"{100 * share:.3g}% of the samples lie beyond the model, and count as the worst outcome. "
            "A quantile that falls among them is null, and the mean of a size leaves them out."
        )
        yield Notice("counted_as_worst", None, message)


def _truncation_warnings(sampler: Sampler) -> list[Notice]:
    return [
        Notice(
            "distribution_cut", name, f"{1 - varied.kept:.0%} of {name} is impossible, and was not sampled."
        )
        for name, varied in sampler.varied.items()
        if isinstance(varied, VariedNumber) and varied.kept < _LEAST_KEPT
    ]


def _partial_output_warnings(spreads: Mapping[str, Spread | None]) -> list[Notice]:
    return [
        Notice(
            "partial_output",
            name,
            f"{name} is null in {100 * (1 - spread.share_of_cases):.3g}% of the samples. "
            "Its quantiles describe the others alone, and these samples count as passing any threshold.",
        )
        for name, spread in spreads.items()
        if spread and spread.share_of_cases < 1
    ]


def _sobol_warnings(sobol: list[SobolIndex] | None, scale: str) -> list[Notice]:
    if sobol is None:
        message = "Too many samples have no answer (or, for a logarithm, are 0) to give Sobol indices."
        return [Notice("no_sobol_indices", None, message)]
    if max(index.sampling_error for index in sobol) > _NOISY_INDEX:
        other_way = "" if scale == "log" else ", or for sensitivity=log"
        message = f"The Sobol indices are noisy. Ask for more samples{other_way}."
        return [Notice("noisy_sobol_indices", "samples", message)]
    return []
