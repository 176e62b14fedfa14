"""Which head of a trained model answers each row."""

from itertools import product

import numpy as np

from runout.core.arrays import Columns, Indices, Mask, some
from runout.core.fields import Choice
from runout.core.manifest import Manifest
from runout.core.task import Task

# The head of a row that none suits. As an index it is the last, so a table by head ends with its entry.
NO_HEAD = -1


class Routing:
    """Numbers a row's situation: the choices that it made, and the features that it lacks.

    Whatever depends only on the situation is worked out once, so a batch costs the same few array
    operations however many heads its rows need.

    Attributes:
        names: The measured columns.
        heads: For each of those and each situation, the first head that suits it.
    """

    def __init__(self, task: Task, manifest: Manifest) -> None:
        targets = [head.target for head in manifest.heads]
        self.names = list(dict.fromkeys(target.name for target in (*task.targets, *targets)))
        asked = {name for target in targets for name in target.when}
        choices = [field for field in task.inputs if isinstance(field, Choice) and field.name in asked]
        # Features that the same heads read make one group.
        read = [set(target.features) for target in targets]
        readers = [tuple(feature in own for own in read) for feature in manifest.inputs]
        groups = list(dict.fromkeys(readers))
        self._members = np.array([[own == group for own in readers] for group in groups])

        # A situation's digits: a label for each choice, or none, and whether each group is incomplete.
        digits = [(*choice.labels, None) for choice in choices] + [(False, True)] * len(groups)
        places = np.cumprod([1, *map(len, reversed(digits))])[-2::-1].astype(np.float64)
        self._choices = [(c.name, len(c.labels), places[i]) for i, c in enumerate(choices)]
        self._group_places = places[len(choices) :]

        def first_heads(situation: tuple[object, ...]) -> list[int]:
            chosen = {(choice.name, label) for choice, label in zip(choices, situation, strict=False)}
            lacking = [group for group, gap in zip(groups, situation[len(choices) :], strict=True) if gap]
            first = {
                target.name: head
                for head, target in reversed(list(enumerate(targets)))
                if chosen.issuperset(target.when.items()) and not any(group[head] for group in lacking)
            }
            return [first.get(name, NO_HEAD) for name in self.names]

        self.heads: Indices = np.array([first_heads(situation) for situation in product(*digits)]).T.copy()

    def situations(self, columns: Columns, missing: Mask) -> Indices:
        """Each row's. `missing` has a row for each of the graph's inputs."""
        number = (
            self._group_places @ (self._members @ missing) if some(missing) else np.zeros(missing.shape[1])
        )
        for name, unchosen, place in self._choices:
            number += np.fmin(columns[name], unchosen) * place
        return number.astype(np.intp)
