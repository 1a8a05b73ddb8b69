"""What a person does on the page."""

from playwright.sync_api import expect

from envs.diplomacy.drawing.geography import WIDTH, stand
from envs.diplomacy.rules.board import NAMES

LAPTOP = {"viewport": {"width": 1366, "height": 657}}
PHONE = {"viewport": {"width": 390, "height": 750}, "has_touch": True, "is_mobile": True}
# Brings a point of the map into view, as a person would by scrolling, and gives its place on the screen.
_ON_SCREEN = """([x, y, width]) => {
  const [frame, sheet] = ["window", "sheet"].map((id) => document.getElementById(id));
  const scale = sheet.clientWidth / width;
  scrollTo(0, 0);
  frame.scrollTo(x * scale - frame.clientWidth / 2, y * scale - frame.clientHeight / 2);
  const corner = sheet.getBoundingClientRect();
  return [corner.x + x * scale, corner.y + y * scale];
}"""


def wait_for_turn(page, turn):
    expect(page.locator(f'#panel[data-open="true"][data-turn="{turn}"]')).to_be_visible()


def click(page, *clicks, by_touch=False):
    """Provinces are hit on the map, and the rest are buttons."""
    for each in clicks:
        if each in NAMES:
            point = page.evaluate(_ON_SCREEN, [stand(each).real, stand(each).imag, WIDTH])
            (page.touchscreen.tap if by_touch else page.mouse.click)(*point)
        else:
            button = page.get_by_role("button", name=each, exact=True)
            (button.tap if by_touch else button.click)()


def expect_orders(page, *orders):
    expect(page.locator("#given [data-order] .written")).to_have_text([*orders])


def expect_replay(page):
    page.wait_for_url("**/replay#*")
    expect(page.locator("#turn")).to_contain_text("end")


def assert_fits(page):
    """Nothing runs off the side, and on a laptop the whole page and the button that sends are in view."""
    size = page.viewport_size
    assert page.evaluate("document.documentElement.scrollWidth") == size["width"]
    if size == LAPTOP["viewport"]:
        assert page.evaluate("document.documentElement.scrollHeight") == size["height"]
        expect(page.locator("#send")).to_be_in_viewport(ratio=1)
