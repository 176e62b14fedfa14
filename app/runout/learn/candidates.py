"""The methods that `runout train` offers, each set up for one target."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression

from runout.core.errors import InvalidInputError
from runout.core.fields import Array
from runout.core.target import Target
from runout.learn.fitting import SEED
from runout.learn.methods.dbn import DeepBeliefNetwork, Network
from runout.learn.methods.line import Line
from runout.learn.methods.mep import MultiExpressionRegressor
from runout.learn.methods.networks import RadialBasisClassifier, SigmoidNetwork
from runout.learn.methods.svr import GreyWolfSVR, ScaledSVR
from runout.learn.methods.wrappers import (
    InNaturalUnits,
    OddsExtended,
    Screened,
    TrendCorrected,
    TrendExtended,
)
from runout.learn.validation import Estimator

# A network or a formula over more inputs than this would need thousands of rows.
_MOST_INPUTS = 12
# Over more features than this, the slow searches take most of the time and find nothing that others miss.
_WIDE = 50
_FOREST = {"max_features": "sqrt", "min_samples_leaf": 2, "max_leaf_nodes": 256}


@dataclass(frozen=True, kw_only=True)
class MethodSettings:
    """What a method needs to know to build its estimator.

    A `thorough` search takes several times longer than a brief one. `line` is the trend that other methods
    correct. `start` and `ungraded` are the starting network and the unlabelled rows of `dbn`.
    """

    target: Target
    line: Line = field(default_factory=Line)
    thorough: bool = True
    seed: int = SEED
    start: Network | None = None
    ungraded: Array | None = None

    @property
    def logged(self) -> tuple[int, ...]:
        """The positions of the features that are logarithms."""
        return tuple(place for place, feature in enumerate(self.target.features) if feature.log)

    @property
    def trees(self) -> int:
        """The number of trees in a forest."""
        return 300 if self.thorough else 60

    def corrected(self, correction: Estimator) -> Estimator:
        """Return an estimator that fits the line, and then `correction` to its residuals."""
        return TrendCorrected(correction, self.line)

    def narrowed(self, estimator: Estimator) -> Estimator:
        """Return the estimator, with its features screened if the target has too many for it."""
        return Screened(estimator, _MOST_INPUTS) if len(self.target.features) > _MOST_INPUTS else estimator


@dataclass(frozen=True)
class Method:
    """A way to learn a target. If it is `screened`, a variant on screened features may compete too.

    When the user names no method, it is tried on tables whose number of rows is in `default_rows`, for
    targets of up to `most_features` features.
    """

    build: Callable[[MethodSettings], Estimator]
    default_rows: range = range(10**9)
    screened: bool = False
    most_features: int = 10**9


def _linear(settings: MethodSettings) -> Estimator:
    if not (settings.logged or settings.target.log):
        return settings.line
    return TrendExtended(InNaturalUnits(Line(), settings.logged, settings.target.log), settings.line)


def _grey_wolf(settings: MethodSettings, *, levy: bool) -> Estimator:
    effort = {} if settings.thorough else {"wolves": 6, "rounds": 6, "folds": 3}
    return settings.corrected(GreyWolfSVR(levy, random_state=settings.seed, **effort))


def _network(settings: MethodSettings) -> Estimator:
    sizes = (2, 4, 6, 8, 10, 12) if settings.thorough else (3, 6, 10)
    return settings.corrected(settings.narrowed(SigmoidNetwork(sizes, random_state=settings.seed)))


def _expression(settings: MethodSettings) -> Estimator:
    evolved = MultiExpressionRegressor(random_state=settings.seed)
    if not settings.thorough:
        evolved.set_params(subpopulations=2, subpopulation_size=60, code_length=16, generations=20)
    return settings.corrected(InNaturalUnits(settings.narrowed(evolved), settings.logged))


def _belief_network(settings: MethodSettings) -> Estimator:
    if len(settings.target.classes) == 2:
        return OddsExtended(DeepBeliefNetwork(random_state=settings.seed))
    # Grades are ordered, and a monotonic network keeps that order however far a row lies from the data.
    return DeepBeliefNetwork(
        monotonic=True, start=settings.start, ungraded=settings.ungraded, random_state=settings.seed
    )


# The first of each is chosen unless another clearly beats it.
FOR_AMOUNTS = {
    "power-law": Method(lambda s: s.line, screened=True),
    "linear": Method(_linear, screened=True),
    "svr": Method(lambda s: s.corrected(ScaledSVR()), range(20, 3000), screened=True),
    "gwo-svr": Method(partial(_grey_wolf, levy=False), range(0), screened=True),
    "igwo-svr": Method(partial(_grey_wolf, levy=True), range(20, 1000), screened=True, most_features=_WIDE),
    "mep": Method(_expression, range(20, 1000), most_features=_WIDE),
    "ann": Method(_network, range(20, 3000), most_features=_WIDE),
    "forest": Method(
        lambda s: s.corrected(RandomForestRegressor(s.trees, random_state=s.seed, **_FOREST)),
        range(20, 10**9),
    ),
}
FOR_CLASSES = {
    "linear": Method(lambda s: OddsExtended(LogisticRegression(max_iter=1000))),
    "dbn": Method(_belief_network, range(1000)),
    "ann": Method(
        lambda s: OddsExtended(DeepBeliefNetwork((8,), pretrain_epochs=0, alpha=1.0, random_state=s.seed))
    ),
    "rbf": Method(lambda s: OddsExtended(RadialBasisClassifier(random_state=s.seed))),
    "forest": Method(lambda s: OddsExtended(RandomForestClassifier(s.trees, random_state=s.seed, **_FOREST))),
}


def methods_for(target: Target) -> dict[str, Method]:
    """Return every method that can learn a target. Without logarithms there is no power law."""
    if target.classes:
        return {"dbn": FOR_CLASSES["dbn"]} | FOR_CLASSES if len(target.classes) > 2 else FOR_CLASSES
    if target.log or any(feature.log for feature in target.features):
        return FOR_AMOUNTS
    return {name: method for name, method in FOR_AMOUNTS.items() if name != "power-law"}


def check_methods(target: Target, named: Sequence[str]) -> None:
    """Refuse a name that is not a method for this target."""
    for name in named:
        if name not in (methods := methods_for(target)):
            fault = f"cannot learn {target.name}" if name in FOR_AMOUNTS | FOR_CLASSES else "is not a method"
            raise InvalidInputError(f'"{name}" {fault}. Choose from: {", ".join(methods)}.')


def candidates(settings: MethodSettings, named: Sequence[str], rows: int) -> dict[str, Estimator]:
    """Build the named methods, or if none is named, those that suit a table of so many rows.

    Screening can drop an input that matters only beside others, so it competes as a candidate of its own.
    """
    chosen: dict[str, Estimator] = {}
    for name, method in methods_for(settings.target).items():
        if (
            name in named
            if named
            else rows in method.default_rows and len(settings.target.features) <= method.most_features
        ):
            chosen[name] = method.build(settings)
            if method.screened and len(settings.target.features) > 1 and (named or len(chosen) == 1):
                chosen[f"{name}, screened"] = TrendExtended(Screened(chosen[name]), settings.line)
    return chosen
