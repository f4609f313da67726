"""One interface to a tab of the installed Chromium or Firefox, which make no background requests.

Playwright drives Chromium. It needs a patched or newer Firefox than Debian's, so that is driven
through Marionette, Firefox's own protocol.
"""

import shutil
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette
from playwright.sync_api import Page, sync_playwright

WINDOW_WIDTH, WINDOW_HEIGHT = 1280, 900
_TIMEOUT_SECONDS = 60
_POLL_SECONDS = 0.02
_EXECUTABLE_NAMES = {
    "chromium": ("chromium", "chromium-browser"),
    "firefox": ("firefox-esr", "firefox"),
}
BROWSER_NAMES = tuple(_EXECUTABLE_NAMES)
_CHROMIUM_FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)
_FIREFOX_PREFERENCES = {
    "browser.download.alwaysOpenPanel": False,
    "browser.download.folderList": 2,  # use browser.download.dir
    "network.dns.disabled": True,
    "network.proxy.type": 0,
}
_MARIONETTE_KEYS = {
    "ArrowDown": Keys.ARROW_DOWN,
    "ArrowLeft": Keys.ARROW_LEFT,
    "ArrowRight": Keys.ARROW_RIGHT,
    "Backspace": Keys.BACK_SPACE,
    "Enter": Keys.RETURN,
    "Escape": Keys.ESCAPE,
}


def find_executable(browser_name: str) -> str | None:
    return next(filter(None, map(shutil.which, _EXECUTABLE_NAMES[browser_name])), None)


def wait_until(predicate: Callable[[], Any], description: str) -> Any:
    """Return the first truthy value of `predicate()`."""
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while not (value := predicate()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {_TIMEOUT_SECONDS} seconds for {description}.")
        time.sleep(_POLL_SECONDS)
    return value


class Tab(ABC):
    """Selectors and expressions apply to the page, or to the frame that was entered since."""

    @abstractmethod
    def open_url(self, url: str) -> None: ...

    @abstractmethod
    def enter_frame(self) -> None: ...

    @abstractmethod
    def evaluate(self, expression: str) -> Any:
        """The value of the JavaScript `expression`. A promise is awaited."""

    @abstractmethod
    def click(self, selector: str) -> None: ...

    @abstractmethod
    def press_keys(self, *keys: str) -> None:
        """Each of `keys` is a value of `KeyboardEvent.key`."""

    @abstractmethod
    def download_file(self, selector: str) -> bytes:
        """The content of the file that a click on `selector` downloads."""

    @abstractmethod
    def take_screenshot(self) -> bytes: ...

    def wait_for(self, expression: str) -> Any:
        return wait_until(lambda: self.evaluate(expression), expression)


class ChromiumTab(Tab):
    def __init__(self, page: Page) -> None:
        page.set_viewport_size({"width": WINDOW_WIDTH, "height": WINDOW_HEIGHT})
        self._page, self._frame = page, page.main_frame

    def open_url(self, url: str) -> None:
        self._page.goto(url)
        self._frame = self._page.main_frame

    def enter_frame(self) -> None:
        [self._frame] = self._frame.child_frames

    def evaluate(self, expression: str) -> Any:
        return self._frame.evaluate(expression)

    def click(self, selector: str) -> None:
        self._frame.click(selector)

    def press_keys(self, *keys: str) -> None:
        for key in keys:
            self._page.keyboard.press(key)

    def download_file(self, selector: str) -> bytes:
        with self._page.expect_download() as event:
            self.click(selector)
        return event.value.path().read_bytes()

    def take_screenshot(self) -> bytes:
        return self._page.screenshot()


class FirefoxTab(Tab):
    def __init__(self, client: Marionette, download_directory: Path) -> None:
        client.set_window_rect(width=WINDOW_WIDTH, height=WINDOW_HEIGHT)
        self._client, self._download_directory = client, download_directory

    def open_url(self, url: str) -> None:
        self._client.navigate(url)

    def enter_frame(self) -> None:
        self._client.switch_to_frame(0)

    def evaluate(self, expression: str) -> Any:
        return self._client.execute_script(f"return ({expression})", sandbox=None)

    def click(self, selector: str) -> None:
        element = self._client.find_element("css selector", selector)
        # Marionette itself does not scroll an element out from under a sticky toolbar.
        self._client.execute_script("arguments[0].scrollIntoView({block: 'center'})", [element])
        element.click()

    def press_keys(self, *keys: str) -> None:
        text = "".join(_MARIONETTE_KEYS.get(key, key) for key in keys)
        self._client.actions.sequence("key", "keyboard").send_keys(text).perform()

    def download_file(self, selector: str) -> bytes:
        def list_complete_files() -> list[Path]:
            # Until a download is complete, its file is empty and there is a .part file.
            paths = self._download_directory.glob("*.csv")
            return [path for path in paths if path.stat().st_size]

        self.click(selector)
        [path] = wait_until(list_complete_files, "a download")
        content = path.read_bytes()
        path.unlink()
        return content

    def take_screenshot(self) -> bytes:
        return self._client.screenshot(format="binary", full=False)


@contextmanager
def open_chromium_page() -> Iterator[Page]:
    """The page is offline."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=find_executable("chromium"), args=_CHROMIUM_FLAGS
        )
        yield browser.new_context(offline=True).new_page()
        browser.close()


@contextmanager
def open_firefox_tab() -> Iterator[FirefoxTab]:
    """DNS is disabled, so the tab reaches files and IP addresses only."""
    with TemporaryDirectory() as directory:
        client = Marionette(
            port=0,
            app="fxdesktop",
            bin=find_executable("firefox"),
            headless=True,
            workspace=directory,
            gecko_log=directory,
            prefs=_FIREFOX_PREFERENCES | {"browser.download.dir": directory},
        )
        try:
            client.start_session()
            yield FirefoxTab(client, Path(directory))
        finally:
            client.cleanup()
