from playwright.sync_api import expect

from tests.support.server import eventually
from tests.web.visit import copy_model


def test_an_open_form_offers_a_new_model_and_keeps_what_was_typed(serve, visit_to, tmp_path):
    server = serve(models_dir=tmp_path / "models")
    page = visit_to(server.url).open("tasks/front-velocity/case")
    typed = page.locator("main input[name=slide_volume_m3]")
    typed.fill("12345")
    copy_model("front-velocity", "mobility", tmp_path / "models", "fresh", "# A fresh card")
    eventually(lambda: "front-velocity/fresh" in server.log and "Serving version" in server.log)

    page.evaluate("dispatchEvent(new Event('focus'))")
    page.locator("main select[name=model]").select_option("fresh")
    expect(typed).to_have_value("12345")
    page.get_by_role("link", name="Models", exact=True).click()
    page.get_by_role("link", name="fresh").click()
    expect(page.get_by_text("A fresh card")).to_be_visible()
