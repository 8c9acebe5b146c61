"""The filter options that the commands which select photos share."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from albumd.db.queries.photo_list import PhotoFilter

# Each key, with hyphens for underscores, is the name of an option.
FLAG_HELP: dict[PhotoFilter, str] = {
    "closed_eyes": "Someone's eyes are closed.",
    "blinks": "Someone blinks. Eyes closed in sleep or a laugh do not count.",
    "red_eyes": "Someone has a red eye.",
    "blurry": "A main face, or the whole photo, is blurred.",
    "badly_exposed": "It is nearly black, or blown out.",
    "best": "The best of its burst.",
    "picked": "You picked it.",
    "rejected": "You rejected it.",
    "spare": "You rejected it, or it is a proven retake of a photo that stays.",
    "reviewed": "With --spare: you rejected it, or picked its keeper.",
    "duplicates": "An exact duplicate or a smaller copy of another file.",
    "pending": "It waits for a corrected copy.",
    "failed": "It could not be read, or its copy written.",
}
# Keyed by the fields of `PhotoQuery`.
_VALUE_OPTIONS: dict[str, object] = {
    "person": Annotated[
        str | None,
        typer.Option("--person", metavar="NAME", description="Another photo program has put this name on a face."),
    ],
    "since": Annotated[
        str | None,
        typer.Option("--since", metavar="DATE", description="Taken in or after 2024, 2024-07 or 2024-07-31."),
    ],
    "until": Annotated[
        str | None, typer.Option("--until", metavar="DATE", description="Taken in or before this year, month or day.")
    ],
    "event_id": Annotated[
        int | None, typer.Option("--event", metavar="ID", description="Part of this event. See `albumd events`.")
    ],
    "min_rating": Annotated[
        int | None, typer.Option("--min-rating", metavar="N", description="You gave it at least this many stars.")
    ],
    "top": Annotated[
        int | None, typer.Option("--top", metavar="N", description="The N highlights among those that pass the rest.")
    ],
}


def add_filter_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the parameter `query` of `command` with the filter options, and pass them to it as a `PhotoQuery`.

    If `command` has a parameter `directory`, its value is part of the query too.
    """
    flag_options: dict[str, object] = {
        name: Annotated[bool, typer.Option(f"--{name.replace('_', '-')}", description=description)]
        for name, description in FLAG_HELP.items()
    }
    kind = inspect.Parameter.KEYWORD_ONLY
    parameters: list[inspect.Parameter] = []
    for parameter in inspect.signature(command, annotation_format=Format.FORWARDREF).parameters.values():
        if parameter.name == "query":
            for options, default in ((flag_options, False), (_VALUE_OPTIONS, None)):
                parameters += [
                    inspect.Parameter(name, kind, default=default, annotation=hint) for name, hint in options.items()
                ]
        else:
            parameters.append(parameter)

    def run_with_query(**arguments: Any) -> None:
        from albumd.db.queries.photo_list import PhotoQuery

        flags = frozenset(name for name in FLAG_HELP if arguments.pop(name))
        values = {name: arguments.pop(name) for name in _VALUE_OPTIONS}
        command(query=PhotoQuery(flags=flags, directory=arguments.get("directory"), **values), **arguments)

    run_with_query.__doc__ = command.__doc__
    run_with_query.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    vars(run_with_query)["__signature__"] = inspect.Signature(parameters)
    return run_with_query
