import pytest


@pytest.fixture
def visit(browser, tmp_path):
    """Open a page from a file. The test fails on any console message, dialog or request beyond its folder."""
    contexts, troubles = [], []

    def open_page(html, fragment="", *, may_complain=False, **options):
        options.setdefault("viewport", {"width": 1360, "height": 900})
        path = tmp_path / f"page-{len(contexts)}.html"
        path.write_text(html, "utf-8")
        contexts.append(browser.new_context(offline=True, **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(90_000)
        if not may_complain:
            page.on("console", lambda message: troubles.append(message.text))
        page.on("pageerror", troubles.append)
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda sent: sent.url.startswith(tmp_path.as_uri()) or troubles.append(sent.url))
        page.goto(path.as_uri() + fragment)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert troubles == []
