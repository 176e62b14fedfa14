"""The task `risk-grade`: five grades of danger, from ten indicators of a gully."""

from dataclasses import replace
from functools import cache

import numpy as np

from runout.core.fields import DIMENSIONLESS, Array, Category, Columns, Mask, Quantity, some
from runout.core.findings import Findings
from runout.core.learned.model import Estimates, LearnedModel
from runout.core.model import DEFAULT_LEVEL, Domain, Equation, Evidence, Outputs, Query
from runout.core.ranges import Range, RangeCheck
from runout.core.target import Feature, Target
from runout.core.task import FromTerrain, Task, Trend
from runout.hazards.debris_flow.fields import BASIN_AREA
from runout.hazards.risk.fields import GRADES, INDICATORS, MAX_OUTFLOW, NAMES, PROBABILITIES
from runout.hazards.risk.index import BUNDLED_INDEX, RANKS, Index, SurveyError, indicator_matrix, ranks, tidy
from runout.hazards.risk.unknowns import Graded, Span, span, warn_of_unknowns

# The key of a manifest's facts under which an agency's own index keeps its table.
INDEX_FACT = "index"
# Surveys print outflows in 10^4 m3, where nearly all are below this; few real debris flows are.
_SUSPICIOUS_OUTFLOW_M3 = 200
# A grade less likely than this seems to contradict its own probabilities.
_UNLIKELY = 0.25
_NO_INDICATOR = f"No indicator is given. Give those that are known of: {', '.join(NAMES)}."

GRADE = Category(
    "risk_grade",
    GRADES,
    "How hazardous the gully's debris flows are. It ranks the flow, and hardly the people exposed: "
    "the bundled index gives them 3% of its weight, and buildings and roads none. "
    "With unknown indicators, it is the highest grade that the gully could have.",
    probabilities=PROBABILITIES,
    sentences=tuple(f"The risk is {grade}, of five grades from slight to extreme." for grade in GRADES),
)
SCORE = Quantity(
    "risk_score",
    DIMENSIONLESS,
    "The flow's hazard from 0 to 1, which says little of who is exposed. "
    "Grades break at 0.2, 0.4, 0.6 and 0.8 unless the model sets its own limits.",
    interval=False,
)
LEADING_FACTOR = Category(
    "leading_factor",
    NAMES,
    "The indicator that adds most to the index (for a trained model, the bundled index). Null if none adds.",
    optional=True,
)
INCOMPLETE = Category(
    "incomplete", ("no", "yes"), "Whether any indicator is unknown, so that the grade and score err high."
)
LOWEST_GRADE = Category(
    "lowest_grade",
    GRADES,
    "The lowest grade that the gully could have, whatever its unknown indicators are. Null if none is.",
    optional=True,
)
SURVEY_NEXT = Category(
    "survey_next",
    NAMES,
    "The unknown indicator most worth surveying, since it moves the score most. Null if none is unknown.",
    optional=True,
)
GRADE_TARGET = Target(
    GRADE.name,
    tuple(Feature(name, log=False) for name in RANKS),
    classes=GRADES,
    also_checked=(Feature(BASIN_AREA.name),),
)


def basin_range(index: Index) -> Range:
    """Return the range of basin areas that an index is meant for. A larger basin is not a single gully."""
    return Range(BASIN_AREA.name, 0, index.largest_basin_km2, log=False)


def describe(index: Index) -> list[str]:
    """Return the lines of a model card that set out an index's weights and limits."""
    return [
        *(
            f"`{name}`: weight {scale.weight:.12g}; limits {_listed(scale.limits)}; "
            f"survey error a factor of {scale.survey_error:.12g}."
            for name, scale in index.indicators.items()
        ),
        "Each limit reached adds 0.2 to an indicator's class score, and the score is their weighted mean. "
        f"Grades break at {_listed(index.grade_limits)}. A value on a limit takes the higher class.",
        f"Basins above {index.largest_basin_km2:.12g} km2 are out of range.",
        "The probabilities say how firm a grade is if nine surveys in ten lie within the survey errors, "
        "which are assumed, not measured. They are not the chance of a flow, nor of the index being right.",
    ]


def _listed(numbers: tuple[float, ...]) -> str:
    return ", ".join(f"{number:.12g}" for number in numbers)


def _derive(columns: Columns, findings: Findings) -> Columns:
    outflow = columns[MAX_OUTFLOW.name]
    findings.warn(
        (outflow > 0) & (outflow < _SUSPICIOUS_OUTFLOW_M3),
        "check_unit",
        MAX_OUTFLOW.name,
        "max_outflow_m3 was read as {} m3. If the survey gives it in 10^4 m3, the grade is too low.",
        outflow,
    )
    values = indicator_matrix(columns)
    if some(unknown := np.isnan(values)):
        findings.refuse(np.asarray(unknown.all(axis=0)), "missing", None, _NO_INDICATOR)
    return _ranked(values)


def _ranked(values: Array) -> Columns:
    return dict(zip(RANKS, ranks(values), strict=True))


def _outputs(graded: Graded, leading_factor: Array) -> Columns:
    return {
        GRADE.name: graded.grade,
        SCORE.name: graded.score,
        LEADING_FACTOR.name: leading_factor,
        INCOMPLETE.name: np.zeros(len(leading_factor)),
        **dict(zip(PROBABILITIES, tidy(graded.probabilities), strict=True)),
    }


def _with_spans(outputs: Columns, unknown: Mask, spans: Span, findings: Findings) -> Columns:
    """Replace the outputs of the incomplete gullies by their spans."""
    warn_of_unknowns(unknown, findings)
    rows = unknown.any(axis=0)
    own = _outputs(spans.worst, outputs[LEADING_FACTOR.name][rows]) | {
        INCOMPLETE.name: np.ones(len(spans.lowest_grade)),
        LOWEST_GRADE.name: spans.lowest_grade,
        SURVEY_NEXT.name: spans.survey_next,
    }
    for name, values in own.items():
        outputs.setdefault(name, np.full(rows.shape, np.nan))[rows] = values
    return outputs


def _by_index(index: Index, error: SurveyError, query: Query) -> Outputs:
    def score(values: Array) -> Array:
        return index.score(index.classes(values))

    def graded(values: Array) -> Graded:
        return Graded(index.grade(own := score(values)), own, error.probabilities(values))

    values = indicator_matrix(query.columns)
    # An unknown indicator reaches no limit, so it is never the leading factor.
    classes = index.classes(values)
    scores = index.score(classes)
    grade, probabilities = index.grade(scores), error.probabilities(values)
    # The probabilities of an incomplete gully are NaN here, so it is not warned.
    query.findings.warn(
        probabilities[grade.astype(np.intp), np.arange(len(grade))] < _UNLIKELY,
        "borderline_grade",
        GRADE.name,
        "Values lie on or near their class limits, so a new survey would more likely give another grade. "
        "risk_grade follows the values as given, and one on a limit takes the higher class.",
    )
    outputs = _outputs(Graded(grade, scores, probabilities), index.leading_factor(classes))
    if not some(unknown := np.isnan(values)):
        return outputs
    spans = span(values[:, unknown.any(axis=0)], index, graded, score)
    return _with_spans(outputs, unknown, spans, query.findings)


def _likeliest(estimates: Estimates) -> Graded:
    """Answer with the likeliest grade. The score is the distribution's median, kept inside that grade."""
    probabilities = estimates.odds(GRADE.name).probabilities
    grade = probabilities.argmax(axis=1)
    below = np.where(np.arange(len(GRADES)) < grade[:, None], probabilities, 0.0).sum(axis=1)
    within = ((0.5 - below) / probabilities.max(axis=1)).clip(0.001, 0.999)
    return Graded(grade.astype(np.float64), tidy((grade + within) / len(GRADES)), probabilities.T)


@cache
def _own_index(model: LearnedModel) -> tuple[Index, SurveyError]:
    index = Index.model_validate(model.manifest.facts[INDEX_FACT])
    return index, SurveyError(index)


def _conclude(query: Query, model: LearnedModel) -> Outputs:
    values = indicator_matrix(query.columns)
    is_incomplete = some(unknown := np.isnan(values))
    estimates = model.estimate(_with_stand_ins(query, model) if is_incomplete else query)
    if INDEX_FACT in model.manifest.facts:
        return _by_index(*_own_index(model), query)
    outputs = _outputs(_likeliest(estimates), BUNDLED_INDEX.leading_factor(BUNDLED_INDEX.classes(values)))
    if not is_incomplete:
        return outputs

    def graded(complete: Array) -> Graded:
        columns = dict(zip(NAMES, complete, strict=True)) | _ranked(complete)
        return _likeliest(model.estimate(Query(columns, DEFAULT_LEVEL, Findings(complete.shape[1]))))

    spans = span(values[:, unknown.any(axis=0)], BUNDLED_INDEX, graded, lambda rows: graded(rows).score)
    return _with_spans(outputs, unknown, spans, query.findings)


def _with_stand_ins(query: Query, model: LearnedModel) -> Query:
    """Put each unknown number inside the model's range, so that only the known ones can be flagged."""
    inside = {known.name: known.high for domain in model.domains for known in domain.ranges}
    filled = {name: np.nan_to_num(query.columns[name], nan=inside.get(name, 1.0)) for name in model.reads}
    return replace(query, columns=query.columns | filled)


@cache
def _bundled_error() -> SurveyError:
    return SurveyError(BUNDLED_INDEX)


_SINGLE_GULLY = RangeCheck([basin_range(BUNDLED_INDEX)])


def _bundled_index(query: Query) -> Outputs:
    _SINGLE_GULLY.flag(query.columns, query.findings)
    return _by_index(BUNDLED_INDEX, _bundled_error(), query)


_INDEX_NOTES = """
The weights and limits follow Liu Xilin's single-gully hazard index, but were **not checked against the
publication**. No public table of these indicators with expert grades was found, so no accuracy is claimed.
To serve your agency's own table instead: `runout index FILE --name NAME`.

"""

GRADE_TASK = Task(
    name="risk-grade",
    title="Debris-flow risk grade",
    summary="Ranks the hazard of a gully's debris flows, hardly the people exposed, in five grades.",
    inputs=INDICATORS,
    outputs=(
        GRADE,
        SCORE,
        *(
            Quantity(
                name,
                DIMENSIONLESS,
                f"Probability that the grade is {grade}.",
                interval=False,
                is_probability=True,
            )
            for name, grade in zip(PROBABILITIES, GRADES, strict=True)
        ),
        LEADING_FACTOR,
        INCOMPLETE,
        LOWEST_GRADE,
        SURVEY_NEXT,
    ),
    headline=("risk_score",),
    verdict="risk_grade",
    default_model="index",
    terrain=FromTerrain(
        (
            "basin_area_km2",
            "channel_length_km",
            "basin_relief_km",
            "drainage_density_km_km2",
            "channel_sinuosity",
        )
    ),
    revision=2,
    derive=_derive,
    targets=(GRADE_TARGET,),
    conclude=_conclude,
    equations=(
        Equation(
            "index",
            "A weighted mean of the ten indicators' class scores.",
            _INDEX_NOTES + "\n".join(f"- {line}" for line in describe(BUNDLED_INDEX)),
            _bundled_index,
            (Domain({}, _SINGLE_GULLY.ranges),),
            Evidence.EXPERT_INDEX,
        ),
    ),
    trends=tuple(Trend(name, SCORE.name) for name in NAMES),
)
