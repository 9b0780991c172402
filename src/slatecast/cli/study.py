"""`slatecast study`."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option, Typer

from slatecast.cli.console import progress_bar, say
from slatecast.cli.flags import Seed
from slatecast.specs import number, one_of

if TYPE_CHECKING:
    import altair as alt
    import polars as pl

    from slatecast.studies.runner import Runner

study = Typer(no_args_is_help=True, rich_markup_mode=None, help="Run a published experiment.")

Folder = Annotated[
    Path, Option("--output", "-o", metavar="DIR", help="For the results. Give it again to resume.")
]
Jobs = Annotated[int | None, Option(min=1, help="Processes at a time. [default: one a core]")]


@study.command()
def league(
    output: Folder = Path("study-league"),
    families: Annotated[
        str, Option(metavar="LIST", help="Their names, or the sets of them.")
    ] = "tuning,set-aside",
    estimators: Annotated[
        str | None, Option(metavar="LIST", help="Their names; mlp is dm(model=mlp). [default: all]")
    ] = None,
    worlds: Annotated[int, Option(min=1, help="In each family, with a log each.")] = 20,
    slow_worlds: Annotated[
        int | None, Option(min=1, help="For the costly rivals. [default: --worlds]")
    ] = None,
    seed: Annotated[int, Option(min=0, max=10**9, help="The first world.")] = 1_000,
    jobs: Jobs = None,
) -> None:
    """Which estimator is most accurate across many worlds?"""
    from slatecast.studies.league import FAMILIES, SETS, SPECS, study

    named = _chosen(families, "--families", [*SETS, *FAMILIES])
    members = [*dict.fromkeys(each for name in named for each in SETS.get(name, [name]))]
    names = _chosen(estimators or ",".join(SPECS), "--estimators", SPECS)
    design = members, names, range(seed, seed + worlds), slow_worlds or worlds
    shown = "summary", "auto", "errors"
    conduct(lambda runner: study(runner, *design), lambda _: {}, output, jobs, shown)


@study.command()
def playlists(
    output: Folder = Path("study-playlists"),
    repeats: Annotated[int, Option(min=2, help="How many logs to draw.")] = 20,
    requests: Annotated[int, Option(min=100, help="The size of each.")] = 10_000,
    seed: Seed = 0,
    jobs: Jobs = None,
) -> None:
    """Which offline method ranks 12 recommenders of a home page best?"""
    from slatecast.report.study_charts import playlist_figures
    from slatecast.studies.playlists import study

    conduct(lambda runner: study(runner, repeats, requests, seed), playlist_figures, output, jobs)


@study.command()
def search(
    output: Folder = Path("study-search"),
    logs: Annotated[
        str,
        Option(
            metavar="LIST", help="Of releases, softmax, fixed, unlogged, personalised and revenue."
        ),
    ] = "releases,softmax,fixed",
    users: Annotated[
        str | None, Option(metavar="LIST", help="How they click. [default: all nine ways]")
    ] = None,
    data: Annotated[
        Path | None, Option(metavar="FILE", help="A LETOR file, for every second world.")
    ] = None,
    worlds: Annotated[int, Option(min=1, help="For each kind of log and of user.")] = 10,
    requests: Annotated[int, Option(min=100, help="The size of each log.")] = 20_000,
    seed: Annotated[int, Option(min=0, max=10**9, help="The first world.")] = 1_000,
    jobs: Jobs = None,
) -> None:
    """How accurate are verdicts with little or no exploration?"""
    from slatecast.report.study_charts import search_figures
    from slatecast.simulate.browsing import BEHAVIOURS
    from slatecast.studies.search import LOGS, study

    kinds = (
        _chosen(logs, "--logs", LOGS),
        _chosen(users or ",".join(BEHAVIOURS), "--users", BEHAVIOURS),
    )
    design = *kinds, range(seed, seed + worlds), requests, str(data) if data else None
    conduct(lambda runner: study(runner, *design), search_figures, output, jobs, ["summary"])


@study.command()
def training(
    output: Folder = Path("study-training"),
    repeats: Annotated[int, Option(min=2, help="How many worlds to draw, with a log each.")] = 20,
    requests: Annotated[int, Option(min=2_000, help="The size of production's log.")] = 10_000,
    seed: Seed = 0,
    jobs: Jobs = None,
) -> None:
    """Which data trains best: debiased, shuffled or raw?"""
    from slatecast.report.study_charts import training_figures
    from slatecast.studies.training import study

    conduct(lambda runner: study(runner, repeats, requests, seed), training_figures, output, jobs)


@study.command()
def slates(
    data: Annotated[
        list[Path] | None,
        Option(
            metavar="PATH",
            help="A data set's folder or file: ARFF, JSON lines of text, or the Extreme "
            "Classification Repository's format. Repeatable. [default: generated documents]",
        ),
    ] = None,
    output: Folder = Path("study-slates"),
    model: Annotated[
        str | None,
        Option(
            metavar="NAME|DIR",
            help="The Sentence-Transformer for text. "
            "[default: sentence-transformers/all-MiniLM-L6-v2]",
        ),
    ] = None,
    quick: Annotated[
        bool, Option("--quick", help="A few minutes: 4 logs a cell, and no sweeps unless named.")
    ] = False,
    logs: Annotated[int | None, Option(min=4, help="Logs in each cell. [default: 50]")] = None,
    sweeps: Annotated[
        str | None,
        Option(metavar="LIST", help="Of slots and requests, or none. [default: slots,requests]"),
    ] = None,
    sweep_logs: Annotated[
        int | None, Option(min=4, help="Logs at each point of a sweep. [default: --logs]")
    ] = None,
    methods: Annotated[
        str, Option(metavar="LIST", help="Weighting is the logged mean, IPS, PI and MIPS.")
    ] = "weighting,mlp,dm,lips,auto",
    redo: Annotated[
        str, Option(metavar="LIST", help="Methods to measure again, even where finished.")
    ] = "none",
    rewards: Annotated[str, Option(metavar="LIST", help="The reward formulas.")] = "1,2,3",
    spreads: Annotated[
        str, Option(metavar="LIST", help="The larger, the less the policies overlap.")
    ] = "1,3",
    slots: Annotated[int, Option(min=4, max=100, help="L, where it is not swept.")] = 8,
    requests: Annotated[int, Option(min=100, help="n, where it is not swept.")] = 4_000,
    seed: Annotated[int, Option(min=0, max=10**9, help="The first of the ten worlds.")] = 0,
    jobs: Jobs = None,
) -> None:
    """Which estimator is best on long slates with one reward?"""
    from slatecast.report.study_charts import slate_figures
    from slatecast.simulate.slate_rewards import REWARDS
    from slatecast.studies import slates
    from slatecast.studies.documents import MODEL
    from slatecast.studies.slates_trial import GROUPS

    logs = logs or (4 if quick else 50)
    sweeps = sweeps or ("none" if quick else ",".join(slates.SWEEPS))
    design = slates.SlateStudy(
        data=data or (),
        model=model or MODEL,
        methods=_chosen(methods, "--methods", GROUPS),
        rewards=_chosen(rewards, "--rewards", REWARDS),
        spreads=[
            number(word, "--spreads", "from 0.001 to 100", lambda spread: 1e-3 <= spread <= 100)
            for word in spreads.split(",")
        ],
        slots=slots,
        requests=requests,
        logs=logs,
        sweeps=[] if sweeps == "none" else _chosen(sweeps, "--sweeps", slates.SWEEPS),
        sweep_logs=sweep_logs or logs,
        seed=seed,
    )
    again = [] if redo == "none" else _chosen(redo, "--redo", design.methods)
    shown = "summary", "auto", "errors"
    conduct(lambda runner: slates.study(runner, design, again), slate_figures, output, jobs, shown)


def _chosen(text: str, flag: str, known: Iterable[Any]) -> list[Any]:
    return [one_of(word, flag, {str(each): each for each in known}) for word in text.split(",")]


def conduct(
    run: Callable[[Runner], Mapping[str, pl.DataFrame]],
    draw: Callable[[Mapping[str, pl.DataFrame]], Mapping[str, alt.TopLevelMixin]],
    folder: Path,
    jobs: int | None,
    shown: Container[str] | None = None,
) -> None:
    """Run a study, and write its tables and figures.

    The tables in `shown`, or all, are also printed, and written as Markdown.
    """
    from slatecast.output import FileKind, writing
    from slatecast.report import theme
    from slatecast.report.terminal import Terminal
    from slatecast.report.wording import brief
    from slatecast.studies.runner import Runner

    with progress_bar() as progress:
        runner = Runner(folder, jobs, progress)
        tables = run(runner)
    for name, table in tables.items():
        runner.write(name, table)
    figure = FileKind.beginning("a study's figure", rb'<svg [^>]*class="marks"')
    for name, chart in (charts := draw(tables)).items():
        with writing(folder / f"{name}.svg", kind=figure) as draft:
            draft.write_text(theme.svg(chart), encoding="utf-8")
    for name, table in tables.items():
        say(f"{folder / name}.csv")
        if shown is None or name in shown:
            runner.write_markdown(name, table)
            rows = [{name: brief(cell) for name, cell in row.items()} for row in table.to_dicts()]
            Terminal().table(
                rows, [name for name in table.columns if not table[name].dtype.is_numeric()]
            )
            say("")
    for name in charts:
        say(f"{folder / name}.svg")
