"""Every task and the models that answer it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from runout.core.errors import InvalidInputError, ModelError, NotFoundError, Notice
from runout.core.learned import LearnedModel
from runout.core.model import Equation, Model
from runout.core.task import Task


class Catalog:
    """Loads every model at once, so that a broken one stops start-up and is never skipped.

    `roots` hold a folder a model, as `<task>/<name>/`. `defaults` replace the tasks' own default models.
    """

    def __init__(
        self, tasks: Iterable[Task], roots: Iterable[Path], defaults: Mapping[str, str] | None = None
    ) -> None:
        self.tasks = {task.name: task for task in tasks}
        self._models: dict[str, dict[str, Model]] = {
            name: {equation.name: self._served(task, equation) for equation in task.equations}
            for name, task in self.tasks.items()
        }
        for root in roots:
            for folder in _model_folders(root):
                self._add(folder)
        defaults = defaults or {}
        self._defaults = {name: defaults.get(name, task.default_model) for name, task in self.tasks.items()}
        for name, borrower in self.tasks.items():
            if loan := borrower.loan:
                self._models[name] |= {
                    key: self._served(borrower, loan.borrow(lent))
                    for key, lent in self._models[loan.lender].items()
                }
                self._defaults[name] = defaults.get(name, self._defaults[loan.lender])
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
        """The task of that name."""
        if name not in self.tasks:
            raise NotFoundError(f'There is no task "{name}". The tasks are: {", ".join(self.tasks)}.')
        return self.tasks[name]

    def models(self, task: Task) -> Mapping[str, Model]:
        """A task's models by name."""
        return self._models[task.name]

    def default_name(self, task: Task) -> str | None:
        """The model that answers when none is named."""
        return self._defaults[task.name]

    def model(self, task: Task, name: str | None = None) -> Model:
        """The named model of a task, or its default."""
        models = self._models[task.name]
        if (model := models.get(name or self._defaults[task.name] or "")) is not None:
            return model
        fault = f'{task.name} has no model "{name}".' if name else f"{task.name} has no default model."
        choices = f" Name one of: {', '.join(models)}." if models else ""
        command = f"runout train {task.name} DATA --name NAME"
        training = f" To train your own: {command}, then restart any server." if task.targets else ""
        raise InvalidInputError.of(Notice("unknown_model", "model", fault + choices + training))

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

    def _add(self, folder: Path) -> None:
        if (task := self.tasks.get(folder.parent.name)) is None:
            raise ModelError(f'{folder} is filed under "{folder.parent.name}", which is not a task.')
        if folder.name in self._models[task.name]:
            raise ModelError(
                f"{folder} has the name of another model of {task.name}. Train it under a new name."
            )
        model = self._models[task.name][folder.name] = LearnedModel.load(task, folder)
        model.catalog = self


def _model_folders(root: Path) -> Iterator[Path]:
    """Hidden folders hold work in progress and retired versions, and are not served."""
    for folder in sorted(root.glob("*/*")):
        if folder.is_dir() and not any(
            part.startswith((".", "_")) for part in folder.relative_to(root).parts
        ):
            yield folder
