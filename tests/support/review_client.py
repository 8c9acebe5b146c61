"""Helpers that read the review page and press its buttons over HTTP, without a browser."""

import os

from lxml import html

from albumd.web.query_params import quote_directory


def fetch_document(client, url, **parameters):
    return html.fromstring(client.get(url, params=parameters or None).raise_for_status().text)


def get_text(element):
    return " ".join(element.text_content().split())


def list_card_names(client, list_name, directory, **filters):
    document = fetch_document(client, "/", list=list_name, folder=quote_directory(os.fsencode(directory)), **filters)
    return document.xpath("//*[@class='card']//bdi/text()")


def list_buttons(client, photo_url):
    """Return the action buttons of the photo page, once its preview is ready."""
    return fetch_document(client, f"{photo_url}/preview").xpath("//button[@data-post]")


def get_label(button):
    """Return the name of `button`, without its key."""
    return button.get("aria-label") or " ".join((button.text or "").split()) or get_text(button)


def find_button(client, photo_url, label):
    """Return the first action button whose name contains `label`."""
    return next(button for button in list_buttons(client, photo_url) if label in get_label(button))


def post_button(client, button):
    return client.post(button.get("data-post"), content=button.get("data-body", "{}"))


def submit_button(client, photo_url, label):
    return post_button(client, find_button(client, photo_url, label))


def take_back_decision(client, response):
    """Take back the action that returned `response`."""
    request = response.json()["take_back"]
    return client.post(request["url"], json=request["body"])
