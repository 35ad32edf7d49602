"""The web page, in Chromium. Screenshots are left in pytest's temporary folder."""

import functools
import http.server
import re
import shutil
import threading

import pytest
from playwright.sync_api import expect, sync_playwright
from service import TOKEN

MARKUP = '<img src=x onerror="document.title=1"></pre><b id="bold">'


@pytest.fixture
def page():
    expect.set_options(timeout=60_000)
    with sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium") or "chromium",
            args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"],
        )
        opened = browser.new_page(viewport={"width": 1280, "height": 800})
        errors = []
        opened.on("pageerror", lambda error: errors.append(error))
        yield opened
        assert not errors


def test_from_a_mistake_to_a_tuned_kernel(serve, page, tmp_path):
    server = serve()
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    page.goto(server.url)
    result, program = page.locator("#result"), page.get_by_label("Program", exact=True)
    expect(result).to_contain_text("// GLOBALS: a:float32[128, 256]")

    good = program.input_value()
    program.fill(good.replace("bias[N]", "bais[N]"))
    expect(page.locator("#program-error")).to_contain_text(re.compile(r"bais.*\^", re.DOTALL))
    expect(program).to_have_attribute("aria-invalid", "true")
    page.screenshot(path=tmp_path / "mistake.png")
    program.fill(f"# {MARKUP}\n{good}")
    expect(page.locator("#program-error")).to_be_hidden()

    inputs = page.locator("#inputs")
    declared = inputs.input_value()
    inputs.fill(MARKUP)
    expect(page.locator("#inputs-error")).to_be_visible()
    inputs.fill(declared)

    page.get_by_label("Backend").select_option("cuda")
    expect(result).to_contain_text("__global__")
    page.get_by_label("Backend").select_option("cpu")
    page.get_by_role("tab", name="Plan", exact=True).click()
    expect(result).to_contain_text("FLOP")

    page.get_by_label("Seconds").fill("500")
    page.get_by_role("button", name="Tune").click()
    expect(page.locator("#caption")).to_contain_text(re.compile(r"Job 1, running: .* µs a run"))
    expect(page.locator("#curve")).to_contain_text(re.compile(r"0\d\d+ trials"))
    expect(page.locator("#jobs")).to_contain_text(MARKUP)
    page.screenshot(path=tmp_path / "tuning.png")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#jobs")).to_contain_text("cancelled")

    assert page.title() == "einforge" and page.locator("img, #bold").count() == 0
    assert all(url.startswith(server.url) for url in urls)


def test_it_asks_for_the_token(serve, page):
    page.goto(serve(EINFORGE_TOKEN=TOKEN).url)
    expect(page.locator("#other-error")).to_contain_text("token")
    page.get_by_label("Token").fill(TOKEN)
    page.get_by_label("Token").press("Enter")
    expect(page.locator("#result")).to_contain_text("// GLOBALS")


def test_a_page_of_another_origin_cannot_submit(serve, page, tmp_path):
    server = serve()
    order = '{"program": "y[I] = 1 where I in 8"}'
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as other:
        threading.Thread(target=other.serve_forever).start()
        try:
            page.goto(f"http://127.0.0.1:{other.server_port}/")
        finally:
            other.shutdown()
    page.evaluate(
        """([url, body]) => Promise.allSettled([
            fetch(`${url}/v1/jobs`, {method: "POST", mode: "no-cors", body}),
            fetch(`${url}/v1/jobs`, {method: "POST", body,
                headers: {"Content-Type": "application/json"}}),
            fetch(url, {headers: {COMPUTE_V1: "-", STEP: "1"}}),
        ])""",
        [server.url, order],
    )
    assert server.get("/v1/jobs") == {"jobs": []}
    assert 'status="403"' in server.get("/v1/metrics")
