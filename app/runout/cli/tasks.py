"""`runout tasks`."""

from typing import Annotated

import typer


def tasks(
    task: Annotated[str | None, typer.Argument(help="Show this task's inputs, outputs and models.")] = None,
) -> None:
    """List what can be asked, and of which models."""
    from rich.console import Console
    from rich.table import Column, Table

    from runout.service.app import open_catalog
    from runout.service.describe import describe
    from runout.settings import load_settings

    catalog, console = open_catalog(load_settings()), Console(markup=False, highlight=False)

    def show(headers: tuple[str, ...], rows: list[tuple[str, ...]]) -> None:
        columns = (Column(header, no_wrap=header == headers[0], overflow="fold") for header in headers)
        table = Table(*columns, box=None, pad_edge=False)
        for row in rows:
            table.add_row(*row)
        console.print(table, "")

    def marked(name: str, default: str | None) -> str:
        return f"{name} (default)" if name == default else name

    if task is None:
        every = [describe(catalog, each, with_cards=False) for each in catalog.tasks.values()]
        models = [
            ", ".join(marked(m.name, t.default_model) for m in t.models) or "train your own" for t in every
        ]
        show(
            ("Task", "Predicts", "Models"), [(t.name, t.title, m) for t, m in zip(every, models, strict=True)]
        )
        return
    one = describe(catalog, catalog.task(task), with_cards=False)
    console.print(f"{one.title}. {one.summary}\n")
    show(
        ("Input", "Meaning"),
        [
            (i.name, f"{'' if i.required else 'Optional. '}{i.meaning} Must be {i.limits}.")
            for i in one.inputs
        ],
    )
    show(("Output", "Meaning"), [(output.name, output.meaning) for output in one.outputs])
    show(
        ("Model", "Evidence", "Summary"),
        [(marked(m.name, one.default_model), m.evidence, m.summary) for m in one.models],
    )
