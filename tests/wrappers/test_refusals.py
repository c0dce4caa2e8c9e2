"""An error that is raised in place of a refusal is the same wherever the code is installed."""

import runpy

import pytest
import tenacity

import truemeter as tm
from tests.wrappers.libraries import chat, tally

APP = """
class OutOfCredit(Exception):
    def __init__(self, plan):
        self.plan = plan

def by_name(call):
    import truemeter as tm
    try:
        call()
    except tm.BudgetExceeded as error:
        raise OutOfCredit("free") from error

def catching_all(call):
    try:
        call()
    except Exception:
        raise OutOfCredit("free")
"""


@pytest.fixture(params=["checkout", "lib/site-packages"])
def app(request, tmp_path):
    (folder := tmp_path / request.param).mkdir(parents=True)
    (folder / "app.py").write_text(APP)
    return runpy.run_path(str(folder / "app.py"))


def test_an_app_that_catches_the_refusal_by_name_keeps_its_own_error(server, app):
    with pytest.raises(app["OutOfCredit"]) as raised, tally(server, budget=0):
        app["by_name"](lambda: chat(server))
    assert type(raised.value) is app["OutOfCredit"]


def test_an_error_from_a_catch_all_is_caught_as_itself_and_as_the_refusal(server, app):
    with pytest.raises(app["OutOfCredit"]) as raised, tally(server, budget=0):
        app["catching_all"](lambda: chat(server))
    assert isinstance(raised.value, tm.BudgetExceeded) and (raised.value.plan, raised.value.budget) == ("free", 0)


def test_such_an_error_keeps_its_own_message_beside_the_refusals(server):
    with pytest.raises(ValueError, match=r"^top up your plan: .*budget") as raised, tally(server, budget=0):
        try:
            chat(server)
        except Exception as error:
            raise ValueError("top up your plan") from error
    assert raised.value.args == ("top up your plan",)


def test_it_prints_as_the_refusal_even_where_the_wrapper_prints_itself_otherwise(server):
    with pytest.raises(tenacity.RetryError, match="budget"), tally(server, budget=0):
        tenacity.retry(stop=tenacity.stop_after_attempt(1))(chat)(server)


def test_an_error_that_cannot_also_be_a_refusal_goes_on_as_it_is(server):
    class Final(Exception):
        def __init_subclass__(cls):
            raise TypeError("it allows no subclass")

    with pytest.raises(Final), tally(server, budget=0):
        try:
            chat(server)
        except Exception as error:
            raise Final from error


def test_an_error_that_is_raised_again_out_of_its_group_goes_on_as_it_is(server):
    with pytest.raises(KeyError), tally(server):
        try:
            raise ExceptionGroup("tasks", [KeyError("city")])
        except ExceptionGroup as group:
            raise group.exceptions[0] from None
