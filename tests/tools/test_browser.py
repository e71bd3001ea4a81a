"""The inspector's page in a real Chromium, which can reach nothing but loopback."""

import shutil
import time

import pytest
from games import join, player_of
from selenium import webdriver
from selenium.common import StaleElementReferenceException
from selenium.webdriver.common.action_chains import ActionChains
from selenium.webdriver.common.keys import Keys
from tools import space

from replicast.testing import Network
from replicast.tools import Inspector, Playback, Recorder

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
DRIVER = shutil.which("chromedriver")
MARKUP = "<img src=x onerror=alert(1)><b>eve"
PATIENCE = 120  # seconds

pytestmark = [
    pytest.mark.system,
    pytest.mark.skipif(
        not (CHROMIUM and DRIVER), reason="needs chromium and chromedriver on the PATH"
    ),
]


def start_chromium(width=1440, height=900):
    options = webdriver.ChromeOptions()
    options.binary_location = CHROMIUM
    for flag in (
        *("--headless", "--no-sandbox", "--disable-dev-shm-usage", "--disable-gpu"),
        *("--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
        f"--window-size={width},{height}",
    ):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    return webdriver.Chrome(options, webdriver.ChromeService(DRIVER))


@pytest.fixture(scope="module")
def chromium():
    with start_chromium() as driver:
        yield driver


class Page:
    """The node is updated only while the test waits for something."""

    def __init__(self, driver, net, inspector):
        self.driver, self.net = driver, net
        driver.get(inspector.url)

    def until(self, found):
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            for _ in range(10):
                self.net.run(0.005)
                time.sleep(0.005)
            try:
                if result := found():
                    return result
            except StaleElementReferenceException:
                continue
        raise AssertionError(f"it never appeared, in:\n{self.text('body')}")

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def text(self, selector):
        script = "return document.querySelector(arguments[0])?.innerText ?? ''"
        return self.driver.execute_script(script, selector)

    def shows(self, selector, words):
        self.until(lambda: words in self.text(selector))

    def click(self, selector):
        self.until(lambda: self.all(selector))[0].click()

    def search(self, words):
        self.all("#search")[0].send_keys(Keys.CONTROL, "a", Keys.NULL, words)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        complaints = self.driver.get_log("browser")
        self.driver.get("about:blank")
        assert not complaints


def test_the_page_finds_a_bandwidth_hog_and_explains_a_hidden_object(chromium):
    net = Network(seed=1, latency=0.04)
    with space.serve(net, rocks=200) as server:
        inspector = Inspector(server)
        ada = player_of(join(net, space.schema, "ada"), server)
        join(net, space.schema, MARKUP)
        space.plant_hog(server)
        ghost = server.spawn(space.Ship(name="flying dutchman"))
        server.hide(ghost, ada)
        net.run(3)

        with Page(chromium, net, inspector) as page:
            page.shows("#traffic .class", "Radar")
            assert page.text("#traffic .field").split()[0] == "image"
            assert float(page.text("#traffic .field").split()[1]) > 10  # kB/s

            page.click(f"#players [data-key='{ada.id}']")
            page.search("dutch")
            page.click(f"#objects tr[data-key='{ghost.net.id}']:only-child")
            page.shows("#detail", "ada does not see it: hide() has hidden it from them.")
            server.reset_visibility(ghost, ada)
            page.shows("#detail .chosen", "from their viewpoint Ship #")
            page.shows("#map-note", "as ada sees it")
            page.shows("#map-key", " of 200")

            assert MARKUP in page.text("#players") and MARKUP in page.text("#detail")
            assert not page.all("img")


def test_a_recording_has_a_time_slider_and_a_map_to_click_on(chromium, tmp_path):
    net = Network(seed=1)
    with space.serve(net, rocks=0) as server, Recorder(server, tmp_path / "game.rec"):
        net.run(2)
        rock = server.spawn(space.Rock(x=5, y=5, ore=77))
        net.run(2)

    with (
        Playback(tmp_path / "game.rec", speed=0, network=net) as playback,
        Page(chromium, net, Inspector(playback)) as page,
    ):
        page.shows("#objects", "No object matches.")
        page.all("#time")[0].send_keys(Keys.END)
        page.shows("#map-key", "Rock 1")
        assert playback.tick == playback.last_tick
        ActionChains(chromium).click(page.all("#map")[0]).perform()
        page.shows("#detail", "77")

        page.all("#time")[0].send_keys(Keys.HOME)
        page.shows("#detail", f"#{rock.net.id} is not in the world now.")
        page.click("#play")
        page.until(lambda: playback.tick > playback.first_tick + 5)
