"""The report in a real Chromium. Every test also fails on a console error or a request."""

import shutil

import pytest
from msgspec import structs

from kprobe.gate.stored import compare_runs
from kprobe.report.html import write_report
from tests.report.samples import SOURCE, hostile, make_run, passing, racing

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=30_000)

RUN = make_run(passing("slow.py", 900), passing("quick.py", 60), racing("racy.py"), hostile())


@pytest.fixture(scope="module")
def browser():
    executable = next(filter(None, map(shutil.which, ("chromium", "google-chrome", "chromium-browser"))), None)
    if executable is None:
        pytest.skip("needs Chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=executable, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def visit(browser, tmp_path):
    complaints, pages = [], []

    def open_report(run=RUN, anchor="", **options):
        address = write_report(tmp_path, run).as_uri()
        pages.append(page := browser.new_page(**options))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("request", lambda request: request.url.startswith(address) or complaints.append(request.url))
        page.goto(address + anchor)
        return page

    yield open_report
    for page in pages:
        page.close()
    assert complaints == []


def names(page):
    return page.locator("#results .name a")


def test_filtering(visit):
    page = visit()
    page.get_by_role("searchbox").fill("kp402 RACE")
    expect(names(page)).to_have_text(["racy.py"])
    page.click("[data-verdict=pass]")
    expect(page.get_by_role("status")).to_have_text("No candidate matches")
    page.get_by_role("searchbox").fill("")
    expect(names(page)).to_have_text(["quick.py", "slow.py"])


def test_sorting_keeps_the_untimed_last(visit):
    page = visit(make_run(*RUN.results[:3]))
    page.click("[data-sort=time]")
    expect(names(page)).to_have_text(["quick.py", "slow.py", "racy.py"])
    page.click("[data-sort=time]")
    expect(names(page)).to_have_text(["slow.py", "quick.py", "racy.py"])


def test_links_lead_to_the_line_and_back(visit):
    page = visit(make_run(racing("racy.py")), viewport={"width": 1000, "height": 500})
    page.get_by_role("link", name="racy.py").click()
    expect(page.locator("#overview")).to_be_hidden()
    page.get_by_role("link", name="racy.py:7").click()
    expect(page.locator(".flagged mark")).to_have_text("best")
    expect(page.locator(".flagged")).to_be_in_viewport()
    assert "\n".join(page.locator(".source .code").all_text_contents()) == SOURCE.rstrip()
    page.get_by_role("link", name="All candidates").click()
    expect(names(page)).to_be_visible()


def test_every_link_has_its_target(visit):
    comparison = compare_runs(make_run(passing("slow.py", 100)), RUN, label="main", max_slowdown=0.05, strict=False)
    page = visit(structs.replace(RUN, comparison=comparison))
    expect(page.locator(".gate h2")).to_contain_text("Gate failed: 1 slower")
    assert page.evaluate("[...document.links].filter(a => a.hash && !document.querySelector(a.hash)).length") == 0


def test_hostile_text_stays_text_even_without_the_policy(visit):
    page = visit(make_run(hostile()), "#c0", bypass_csp=True)
    expect(page.locator(".current h1")).to_contain_text("<script>window.injected=1</script>")
    assert page.evaluate("[window.injected, document.images.length, document.scripts.length]") == [None, 0, 2]


def test_a_large_run_is_paged_and_opens_any_candidate(visit):
    run = make_run(*(racing(f"n{index:03}.py") for index in range(250)), passing("z.py", summary=hostile().summary))
    page = visit(run, "#c249-f0-7")
    expect(page.locator(".current h1")).to_have_text("n249.py")
    expect(page.locator(".current .flagged")).to_be_in_viewport()
    page.click(".brand")
    expect(names(page)).to_have_count(100)
    page.click("#more")
    expect(names(page)).to_have_count(251)
    names(page).last.click()
    expect(page.locator(".current .lead")).to_contain_text("<img src=x")


def test_it_fits_a_phone_in_the_dark(visit):
    page = visit(viewport={"width": 360, "height": 700}, color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(18, 20, 23)"
    for anchor in ("overview", "c0", "c1", "c2"):
        page.evaluate(f"location.hash = '{anchor}'")
        expect(page.locator(f"#{anchor}")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_it_reads_without_scripts(visit):
    page = visit(java_script_enabled=False)
    expect(names(page)).to_have_count(4)
    expect(page.get_by_text("kprobe replay reports/cases/racy-1.json")).to_be_visible()
