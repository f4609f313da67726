"""Actions and queries on an open report.html."""

from tests.support.browser import download_file, parse_table


def wait_until_ready(page):
    page.wait_for_selector('body[aria-busy="false"]')


def reload_report(page):
    page.reload()
    wait_until_ready(page)


def run_bulk_action(page, selector="#bulk-action"):
    """Click `selector` and confirm. Returns the sentence in which the dialog states the effect."""
    page.click(selector)
    effect = page.locator("#bulk-dialog[open] #bulk-effect").text_content()
    page.click("#bulk-confirm")
    return effect


def save_table(page):
    """Click "Save table", and return the rows of the downloaded CSV."""
    return parse_table(download_file(page))


def get_card(page, index):
    return page.locator(f'.card[data-index="{index}"]')


def click_action(page, index, action):
    get_card(page, index).locator(f'button[value="{action}"]').click()


def press_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def get_card_indices(page):
    return page.locator(".card").evaluate_all("cards => cards.map(card => +card.dataset.index)")


def read_thumbnail_indices(page):
    gallery = page.locator("#gallery-data").evaluate("script => JSON.parse(script.textContent)")
    return set(map(int, gallery["thumbnails"]))


def read_stored_decisions(page):
    items = page.evaluate("({...localStorage})")
    return {key: value for key, value in items.items() if not key.startswith("s3-jax-view/")}
