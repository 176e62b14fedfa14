import pytest


@pytest.mark.parametrize("task", ["wave-height", "slide-to-wave"])
def test_a_dam_is_not_cleared_while_the_upper_bound_passes_its_freeboard(client, catalog, task):
    def ask(**inputs):
        return client.post(f"/v1/predict/{task}", json=catalog.task(task).example | inputs).json()["outputs"]

    best, high = ask()["runup_m"], ask()["runup_m_high"]
    freeboards = (0.99 * best, 1.01 * best, 0.99 * high, 1.01 * high)
    assert [ask(freeboard_m=each)["overtops"] for each in freeboards] == ["yes", "possibly", "possibly", "no"]
