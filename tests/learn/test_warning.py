import numpy as np
from sklearn.linear_model import LogisticRegression

from runout.learn.validation import TrainingSet, ValidationProtocol, validate_nested
from runout.learn.warning import WarningRule, cut_for


def test_fewer_groups_behind_the_same_events_give_a_more_cautious_cut():
    probabilities = np.linspace(0.001, 1, 1000)
    alone, clustered = (cut_for(probabilities, np.arange(1000) // size, 0.9, 0) for size in (1, 50))
    assert clustered < alone < 0.1
    assert alone > 0.08


def test_a_groups_own_outcomes_never_move_its_warnings():
    random = np.random.default_rng(0)
    features, groups = random.normal(size=(400, 1)), np.arange(400) // 80
    events = features[:, 0] + random.logistic(size=400) / 2 > 0.5

    def warned(outcomes):
        training_set = TrainingSet(features, outcomes.astype(float), groups, 2)
        held_out = validate_nested(
            {"": LogisticRegression()}, training_set, ValidationProtocol(inner_folds=4), 0
        )
        return WarningRule(training_set, {"all": groups >= 0}, 0.9, 0, "part").warned(held_out)

    before, after = warned(events), warned(events ^ (groups == 0))
    np.testing.assert_array_equal(before[groups == 0], after[groups == 0])
    assert (before != after).any()
