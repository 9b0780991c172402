import os
import shutil
from contextlib import ExitStack

import polars as pl
import pytest

import slatecast as sc
from slatecast.simulate import shop

HOSTILE = [
    "<script>document.title='run'</script>",
    "</svg></style><img src=x onerror=alert(1)>",
    "\"'&amp; {{7*7}} datum.x",
    "__proto__",
    "a_very_long_name_" * 10,
]
# Or Chromium calls home as it starts.
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="session")
def hostile():
    return HOSTILE


@pytest.fixture(scope="session")
def full():
    """Every section, with a hostile name wherever users give one."""
    world = shop(requests=1_500)
    column, label = "<b>by", "<img src=x>"
    log = world.log.with_columns(
        pl.when(pl.col("x_budget") == "low").then(pl.lit(label)).alias(column),
        ((pl.col("slot") == 1) * pl.col("reward")).alias("<u>top"),
        pl.format("secret-user-{}", "user").alias("user"),
    )
    specs = [*world.policies.values(), "top(price)"]
    return sc.evaluate(
        log,
        dict(zip(HOSTILE, specs, strict=True)),
        candidates=world.candidates,
        logger=world.logger,
        estimators=["snips", "ncis", "lips(by=top(category))"],
        reward=["reward", "<u>top"],
        by=column,
        by_slot=True,
    )


@pytest.fixture(scope="session")
def html(full):
    return full.to_html()


@pytest.fixture(scope="session")
def validation(full):
    return sc.validate(full, dict(zip(HOSTILE, [0.4, 0.2, 0.3, 0.1, 0.0], strict=True)))


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    if (chromium := shutil.which("chromium")) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=[*QUIET, "--disable-gpu", "--disable-quic"]
        )


@pytest.fixture
def visit(browser, tmp_path):
    """Opens HTML from a file. The test fails if the page says, asks or fetches anything."""
    events, path = [], tmp_path / "page.html"

    def visit(html, width=1_100, **options):
        path.write_text(html, encoding="utf-8")
        viewport = {"width": width, "height": 800}
        page = pages.enter_context(browser.new_page(viewport=viewport, **options))
        for kind in ("console", "pageerror", "dialog", "request"):
            page.on(kind, lambda event: events.append(event))
        page.goto(path.as_uri())
        return page

    with ExitStack() as pages:
        yield visit
    assert [event for event in events if getattr(event, "url", "") != path.as_uri()] == []
