"""The pages, in headless Chromium."""

import html
import json
import re
import shutil
import subprocess

import pytest

MARKUP = '</script><img src=x onerror="document.title=1"><!--&amp;'

# What a test's script may use. It runs after the page's own.
PRELUDE = """
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const section = (title) => all("h2").find((h) => h.textContent.startsWith(title)).parentNode;
const column = (root, i) => all("tbody tr", root).map((row) => row.cells[i].firstChild.data);
const press = (root, text) =>
  all("button", root).find((button) => button.textContent.startsWith(text)).click();
function tipsOf(root, points = 40) {
  const canvas = root.querySelector("canvas"), box = canvas.getBoundingClientRect();
  const tips = new Set();
  for (let i = 0; i < points * 4; i++) {
    const clientX = box.left + (box.width * (i % points + 0.5)) / points;
    const clientY = box.top + (box.height * (Math.floor(i / points) + 0.5)) / 4;
    canvas.dispatchEvent(new PointerEvent("pointermove", { clientX, clientY }));
    const tip = document.getElementById("tip");
    if (!tip.hidden) tips.add([...tip.children].map((line) => line.textContent).join("|"));
  }
  return [...tips];
}
"""


@pytest.fixture(scope="module")
def browse(tmp_path_factory):
    """Opens a page, and gives what a script returns there."""
    browser = shutil.which("chromium")
    if not browser:
        pytest.skip("chromium is not installed")

    profile = tmp_path_factory.mktemp("chromium")

    def run(page, script):
        probe = page.with_name("probe.html")
        catch = "<script>const errors = []; onerror = (text) => errors.push(text)</script>"
        probe.write_text(
            page.read_text().replace("<main>", catch + "<main>")
            + f"<output></output><script>{PRELUDE} let result;</script>"
            + f"<script>result = (() => {{ {script} }})()</script>"
            + "<script>all('output')[0].textContent = JSON.stringify({ errors, result })</script>"
        )
        command = [browser, "--headless", "--no-sandbox", "--disable-gpu", "--window-size=1200,900"]
        command += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        command += [f"--user-data-dir={profile}", "--dump-dom", probe.as_uri()]
        dom = subprocess.run(
            command, capture_output=True, text=True, timeout=120, check=True
        ).stdout
        outcome = json.loads(html.unescape(re.search("<output>(.*?)</output>", dom)[1]))
        assert outcome["errors"] == []
        return outcome["result"]

    return run


def test_an_engine_s_page(tare, convolutions, browse, tmp_path):
    engine = convolutions("marked", {"first": 32, MARKUP: 128, "narrow": 64, "last": 16})
    page = tmp_path / "page.html"
    steps = tare.json("explain", engine, "--html", page)["steps"]
    assert not re.search(r"https?:|<link|<img|url\(|@import", page.read_text())
    seen = browse(
        page,
        """
        const steps = section("Steps"), names = column(steps, 1);
        press(steps, "Weights");
        const look = () => [getComputedStyle(document.body).color, all("canvas")[0].toDataURL()];
        const before = look();
        all("header button")[0].click();
        return {
          names, heaviest: column(steps, 1)[0], images: all("img").length, title: document.title,
          arena: tipsOf(section("The arena")), overTime: tipsOf(section("Memory over time")),
          themed: look().map((now, i) => now !== before[i]),
        };""",
    )
    assert seen["names"] == [step["name"] for step in steps]
    assert MARKUP in seen["names"]
    assert (seen["images"], seen["title"]) == (0, "marked - tare")
    assert seen["heaviest"] == "narrow"
    assert any(tip.startswith(f"{MARKUP}.out|float32 1x128x64x64|2.0 MiB") for tip in seen["arena"])
    assert any(tip.startswith("narrow|") for tip in seen["overTime"])
    assert seen["themed"] == [True, True]


def test_ten_thousand_steps_make_a_small_document(tare, long_engine, browse, tmp_path):
    page = tmp_path / "page.html"
    tare("explain", long_engine, "--html", page)
    seen = browse(
        page,
        """
        const steps = section("Steps"), filter = steps.querySelector("input");
        press(steps, "#");
        const last = column(steps, 1)[0];
        press(steps, "Show more");
        const elements = all("*").length;
        filter.value = "softmax7654";
        filter.dispatchEvent(new Event("input"));
        const tips = tipsOf(section("The arena"), 5);
        return { last, elements, tips, found: column(steps, 1) };""",
    )
    assert (seen["last"], seen["found"]) == ("softmax9999", ["softmax7654"])
    assert seen["elements"] < 5000
    assert seen["tips"]


def test_a_diff_s_page(tare, engine, convolutions, browse, tmp_path):
    page = tmp_path / "page.html"
    diff = tare.json("diff", engine, convolutions("other", {"first": 48, "b": 16}), "--html", page)
    rows = browse(page, 'return column(section("What differs"), 3);')
    assert [row.split(" (only")[0] for row in rows] == [row["name"] for row in diff["changes"]]


def test_a_watch_s_page(tare, browse, tmp_path):
    page = tmp_path / "page.html"
    tare("watch", "--html", page, "--", "sh", "-c", "sleep 0.2", MARKUP)
    seen = browse(page, 'return [all("h1")[0].textContent, tipsOf(section("Memory over time"))];')
    assert seen[0].endswith(MARKUP)
    assert any("host: " in tip for tip in seen[1])
