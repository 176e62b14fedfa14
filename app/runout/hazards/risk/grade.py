"""The task `risk-grade`: five grades of danger, from ten indicators of a gully."""

from functools import cache

import numpy as np

from runout.core.fields import DIMENSIONLESS, Array, Category, Columns, Quantity
from runout.core.findings import Findings
from runout.core.learned.model import LearnedModel
from runout.core.model import Domain, Equation, Evidence, Outputs, Query
from runout.core.ranges import Range, RangeCheck
from runout.core.target import Feature, Target
from runout.core.task import FromTerrain, Task, Trend
from runout.hazards.debris_flow.fields import BASIN_AREA
from runout.hazards.risk.fields import GRADES, INDICATORS, MAX_OUTFLOW, NAMES, PROBABILITIES
from runout.hazards.risk.index import BUNDLED_INDEX, RANKS, Index, SurveyError, indicator_matrix, ranks, tidy

# The key of a manifest's facts under which an agency's own index keeps its table.
INDEX_FACT = "index"
# Surveys print outflows in 10^4 m3, where nearly all are below this; few real debris flows are.
_SUSPICIOUS_OUTFLOW_M3 = 200
# A grade less likely than this seems to contradict its own probabilities.
_UNLIKELY = 0.25

GRADE = Category(
    "risk_grade",
    GRADES,
    "How hazardous the gully's debris flows are. It ranks the flow, and hardly the people exposed: "
    "the bundled index gives them 3% of its weight, and buildings and roads none.",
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
    return dict(zip(RANKS, ranks(indicator_matrix(columns)), strict=True))


def _outputs(grade: Array, score: Array, probabilities: Array, leading_factor: Array) -> Outputs:
    named = dict(zip(PROBABILITIES, tidy(probabilities), strict=True))
    return {GRADE.name: grade, SCORE.name: score, LEADING_FACTOR.name: leading_factor, **named}


def _by_index(index: Index, error: SurveyError, query: Query, score: Array | None = None) -> Outputs:
    values = indicator_matrix(query.columns)
    classes = index.classes(values)
    score = index.score(classes) if score is None else tidy(score)
    grade, probabilities = index.grade(score), error.probabilities(values)
    query.findings.warn(
        probabilities[grade.astype(np.intp), np.arange(len(grade))] < _UNLIKELY,
        "borderline_grade",
        GRADE.name,
        "Values lie on or near their class limits, so a new survey would more likely give another grade. "
        "risk_grade follows the values as given, and one on a limit takes the higher class.",
    )
    return _outputs(grade, score, probabilities, index.leading_factor(classes))


def _by_probabilities(probabilities: Array, columns: Columns) -> Outputs:
    """Answer with the likeliest grade. The score is the distribution's median, kept inside that grade."""
    grade = probabilities.argmax(axis=1)
    below = np.where(np.arange(len(GRADES)) < grade[:, None], probabilities, 0.0).sum(axis=1)
    within = ((0.5 - below) / probabilities.max(axis=1)).clip(0.001, 0.999)
    leading = BUNDLED_INDEX.leading_factor(BUNDLED_INDEX.classes(indicator_matrix(columns)))
    return _outputs(grade.astype(np.float64), tidy((grade + within) / len(GRADES)), probabilities.T, leading)


@cache
def _own_index(model: LearnedModel) -> tuple[Index, SurveyError]:
    index = Index.model_validate(model.manifest.facts[INDEX_FACT])
    return index, SurveyError(index)


def _conclude(query: Query, model: LearnedModel) -> Outputs:
    estimates = model.estimate(query)
    if INDEX_FACT in model.manifest.facts:
        return _by_index(*_own_index(model), query, estimates[SCORE.name].band().value)
    return _by_probabilities(estimates.odds(GRADE.name).probabilities, query.columns)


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
