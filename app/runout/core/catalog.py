"""The catalog of every task and the models that answer it."""

from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np

from runout.core.errors import ModelError, NotFoundError, refusal
from runout.core.fields import Band, Columns, Mask
from runout.core.findings import Findings
from runout.core.learned.model import LearnedModel
from runout.core.model import Domain, Equation, Model, Outputs, Query
from runout.core.scoring import score
from runout.core.task import Task


class Catalog:
    """Holds the tasks and their models, and never changes. A broken model raises `ModelError`.

    Each of `roots` holds one folder for each model, as `<task>/<name>/`. `trained` are models already
    loaded, which several catalogs may share. `defaults` replace the tasks' own default models.
    """

    def __init__(
        self,
        tasks: Iterable[Task],
        roots: Iterable[Path],
        defaults: Mapping[str, str] | None = None,
        trained: Iterable[LearnedModel] = (),
    ) -> None:
        self.tasks = {task.name: task for task in tasks}
        self._models: dict[str, dict[str, Model]] = {
            name: {equation.name: self._served(task, equation) for equation in task.equations}
            for name, task in self.tasks.items()
        }
        self.trained: list[LearnedModel] = []
        for loaded in trained:
            self._add(loaded)
        for root in roots:
            for folder in model_folders(root):
                self._add(LearnedModel.load(self.task_of_new(folder), folder))
        defaults = defaults or {}
        self._defaults = {name: defaults.get(name, task.default_model) for name, task in self.tasks.items()}
        for name, delegating in self.tasks.items():
            if delegation := delegating.delegation:
                self._models[name] |= {
                    key: self._served(delegating, delegation.adapt(model))
                    for key, model in self._models[delegation.delegate].items()
                }
                self._defaults[name] = defaults.get(name, self._defaults[delegation.delegate])
        for name, default in defaults.items():
            if default not in self._models.get(name, {}):
                raise ModelError(
                    f"The default model of {name} is set to {default}, but there is no such model."
                )
        for task in self.tasks.values():
            for asked in task.asks:
                if contributor := self._models[asked].get(self._defaults[asked] or ""):
                    self._add_to_versions(task, contributor)

    def task(self, name: str) -> Task:
        """Return the task of that name, or raise `NotFoundError`."""
        if name not in self.tasks:
            raise NotFoundError(f'There is no task "{name}". The tasks are: {", ".join(self.tasks)}.')
        return self.tasks[name]

    def models(self, task: Task) -> Mapping[str, Model]:
        """Return a task's models by name."""
        return self._models[task.name]

    def default_name(self, task: Task) -> str | None:
        """Return the name of the model that answers when none is named, if the task has one."""
        return self._defaults[task.name]

    def model(self, task: Task, name: str | None = None) -> Model:
        """Return the named model of a task, or its default. Refuse the request if there is none."""
        models = self._models[task.name]
        if (model := models.get(name or self._defaults[task.name] or "")) is not None:
            return model
        fault = f'{task.name} has no model "{name}".' if name else f"{task.name} has no default model."
        choices = f" Name one of: {', '.join(models)}." if models else ""
        command = f"runout train {task.name} DATA --name NAME"
        training = f" To train your own: {command}." if task.targets else ""
        raise refusal("unknown_model", "model", fault + choices + training)

    def domains_of(self, task_name: str, model: str | None) -> tuple[Domain, ...]:
        """Return the ranges in which a task's model has evidence."""
        return self.model(self.task(task_name), model).domains

    def answer_for(
        self, query: Query, task_name: str, inputs: Columns, rows: Mask | bool, model: str | None
    ) -> Outputs:
        """Score some rows of a query with another task, as `Query.ask` describes."""
        findings = query.findings
        asked = np.flatnonzero(~findings.refused & rows)
        if not len(asked):
            return {}
        task = self.task(task_name)
        given = {name: inputs[name][asked] for name in task.fields if name in inputs}
        own = Findings(len(asked), findings.diagnostics)
        matrix = score(task, self.model(task, model), given, query.level_of(asked), own, rounded=False).matrix
        findings.merge(own, asked, prefix=f"From {task_name}: ")
        if len(asked) < len(findings.refused):
            answered, matrix = matrix, np.full((len(matrix), len(findings.refused)), np.nan)
            matrix[:, asked] = answered
        columns = dict(zip(task.output_columns, matrix, strict=True))
        parts = {output.name: [columns[name] for name in output.columns] for output in task.outputs}
        return {name: Band(*part) if len(part) > 1 else part[0] for name, part in parts.items()}

    def _served(self, task: Task, equation: Equation) -> Equation:
        return replace(equation, catalog=self, version=task.version_of(equation.version))

    def _add_to_versions(self, task: Task, contributor: Model) -> None:
        """Make the versions of a task's models change with a model that contributes to their answers."""
        for name, model in self._models[task.name].items():
            version = f"{model.version}+{contributor.name}.{contributor.version}"
            if isinstance(model, Equation):
                self._models[task.name][name] = replace(model, version=version)
            elif isinstance(model, LearnedModel):
                model.version = version

    def task_of_new(self, folder: Path) -> Task:
        """Return the task of a model's folder. Raise `ModelError` if there is none, or the name is taken."""
        if (task := self.tasks.get(folder.parent.name)) is None:
            raise ModelError(f'{folder} is filed under "{folder.parent.name}", which is not a task.')
        if folder.name in self._models[task.name]:
            raise ModelError(
                f"{folder} has the name of another model of {task.name}. Train it under a new name."
            )
        return task

    def _add(self, model: LearnedModel) -> None:
        self.trained.append(model)
        # The copy shares the graph, but has this catalog's other models to ask, and a version to match.
        served = self._models[model.task.name][model.name] = copy(model)
        served.catalog = self


def model_folders(root: Path) -> Iterator[Path]:
    """Yield the folders to serve. Hidden ones hold work in progress or retired versions."""
    for folder in sorted(root.glob("*/*")):
        if folder.is_dir() and not any(
            part.startswith((".", "_")) for part in folder.relative_to(root).parts
        ):
            yield folder
