"""The page's main flow in Firefox, on a stand-in OWL-ViT."""

import shutil

import pytest

from tests.detectors.fewshot.test_library import LEFT, RIGHT
from tests.teach.pages import becomes, stored
from tests.teaching import until
from vocal.bank.bank import Bank

webdriver = pytest.importorskip("selenium.webdriver")


@pytest.fixture
def firefox():
    program, driver = shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")
    if not program or not driver:  # given both, Selenium downloads nothing
        pytest.skip("needs Firefox and geckodriver on the PATH")
    options = webdriver.FirefoxOptions()
    options.binary_location = program
    options.add_argument("-headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as browser:
        browser.set_window_size(1280, 800)
        browser.implicitly_wait(60)
        yield browser


@pytest.mark.many_photos
def test_from_the_first_screen_to_an_exported_detector(api, firefox):
    def find(selector):
        return firefox.find_element("css selector", selector)

    def press(*keys):
        webdriver.ActionChains(firefox).send_keys(*keys).perform()

    def drag(x1, y1, x2, y2):
        until(find("#picture").is_displayed)
        shown, mouse = find("#picture").rect, webdriver.ActionChains(firefox, duration=0).w3c_actions
        start, end = (
            (round(shown["x"] + x * shown["width"] / 96), round(shown["y"] + y * shown["height"] / 72))
            for x, y in ((x1, y1), (x2, y2))
        )
        mouse.pointer_action.move_to_location(*start).pointer_down().move_to_location(*end).pointer_up()
        mouse.perform()

    firefox.get(api.address)
    find("#welcome:not([hidden])")
    find("#names").send_keys("red, blue", webdriver.Keys.ENTER)
    find("#classes li + li")
    drag(*LEFT)
    press("2")
    drag(*RIGHT)
    becomes(api, [("red", LEFT, True), ("blue", RIGHT, True)])

    find("#threshold").send_keys(webdriver.Keys.HOME, webdriver.Keys.RIGHT)
    until(lambda: api.session.project.answers.threshold == 0.03)
    api.settled()
    press("r")
    until(lambda: find("#questions li:nth-child(12) img").get_property("naturalWidth"))
    press("y", "n", "z", "y")
    until(lambda: [yes for *_, yes in stored(api)] == [True] * 4)

    firefox.refresh()
    find("#show-review[aria-pressed=true]")
    find("[data-do=showExport]").click()
    find("[data-form=bank]").click()
    assert "vocal detect" in find("#exported code").text
    assert Bank.load(api.session.project.folder / "bank.pt").threshold == 0.03
