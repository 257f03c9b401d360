from contextlib import ExitStack

import pytest

from testbed.proxy import Proxy
from testbed.servers import Operator
from tests.fixtures import plane, spark, stack, team  # noqa: F401


@pytest.fixture
def own_stack():
    with ExitStack() as servers:
        yield servers


@pytest.fixture
def proxy(request, own_stack):
    return Proxy(request.getfixturevalue("plane"), own_stack)


@pytest.fixture
def start_operator(request, own_stack):
    def start(**options):
        operator = Operator(request.getfixturevalue("plane"), **{"webhook": None} | options)
        own_stack.callback(operator.kill)
        return operator

    return start
