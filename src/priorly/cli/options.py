"""The arguments and options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from priorly.errors import InputError

_FILE_HELP = (
    "CSV, TSV, text, Excel, Parquet or JSON Lines; several files, a glob or a folder; - for standard input."
)
_SEASON_HELP = "A period in usual steps, or hour, day, week or year; none for no season. May be repeated."
_OUT_HELP = (
    "Write the rows to a .csv, .tsv, .parquet or .jsonl file, or to FOLDER/; - is CSV on standard output."
)


def _checked_level(level: float) -> float:
    share = level / 100 if 50 <= level < 100 else level
    if not 0 < share < 1:
        raise InputError(f"--level is {level:g}, but must be between 0 and 1, as in 0.9")
    return share


Files = Annotated[list[str], typer.Argument(metavar="FILE...", help=_FILE_HELP, show_default=False)]
OptionalFiles = Annotated[
    list[str] | None, typer.Argument(metavar="[FILE]...", help=_FILE_HELP, show_default=False)
]
Time = Annotated[
    list[str] | None,
    typer.Option(
        "--time",
        metavar="COLUMN",
        help="The time. Repeat it for a date and a clock, or for year, month and day.",
    ),
]
By = Annotated[
    list[str] | None,
    typer.Option(
        "--by", metavar="COLUMN", help="The column that tells series or groups apart. May be repeated."
    ),
]
Season = Annotated[list[str] | None, typer.Option(metavar="PERIOD", help=_SEASON_HELP)]
Holidays = Annotated[
    str | None, typer.Option(metavar="COUNTRY", help="Learn the effects of public holidays: US, GB, DE-BY.")
]
Events = Annotated[
    str | None, typer.Option(metavar="FILE", help="Your own events, past and future: name, start and end.")
]
Timezone = Annotated[
    str | None, typer.Option(metavar="NAME", help="The clock that seasons follow, such as Europe/Berlin.")
]
Out = Annotated[str | None, typer.Option("--out", metavar="FILE", help=_OUT_HELP)]
Plot = Annotated[
    str | None, typer.Option("--plot", metavar="FILE", help="Write a picture: .png, .svg or .pdf.")
]
Report = Annotated[
    str | None, typer.Option("--report", metavar="FILE.html", help="Write a self-contained page.")
]
Level = Annotated[
    float,
    typer.Option(
        "--level", metavar="SHARE", callback=_checked_level, help="The probability that an interval holds."
    ),
]
Cluster = Annotated[
    str | None,
    typer.Option("--cluster", metavar="ADDRESS", help="Run on this Dask scheduler, or on 'local' processes."),
]

_READING: dict[str, Any] = {
    "missing": Annotated[
        list[str] | None,
        typer.Option(
            metavar="VALUE",
            help="A code for a missing value, in place of those found; 'none' for no code. May be repeated.",
        ),
    ],
    "sheet": Annotated[
        str | None, typer.Option(metavar="NAME", help="A workbook's sheet, by name or number.")
    ],
    "decimal": Annotated[str | None, typer.Option(metavar="MARK", help="The decimal mark, . or ,")],
    "date_order": Annotated[str | None, typer.Option(metavar="ORDER", help="dmy, mdy or ymd.")],
    "time_format": Annotated[
        str | None,
        typer.Option(
            metavar="PATTERN",
            help="A pattern such as %d.%m.%Y; or number, excel, epoch-s, epoch-ms, epoch-us, epoch-ns.",
        ),
    ],
    "separator": Annotated[
        str | None,
        typer.Option(metavar="MARK", help="What stands between cells: a character, tab, space or none."),
    ],
    "encoding": Annotated[
        str | None, typer.Option(metavar="NAME", help="The text's encoding, such as cp1251.")
    ],
}


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command that ends in `**reading: Unpack[Reading]` an option for each of those keywords."""
    signature = inspect.signature(command)
    own = [one for one in signature.parameters.values() if one.kind is not one.VAR_KEYWORD]
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in _READING.items()
    ]

    @functools.wraps(command)
    def with_options(**arguments: Any) -> None:
        command(**arguments)

    vars(with_options)["__signature__"] = signature.replace(parameters=[*own, *added])
    with_options.__annotations__ = {one.name: one.annotation for one in (*own, *added)}
    return with_options
