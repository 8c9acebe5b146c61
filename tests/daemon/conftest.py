import pytest

from tests.support.instrumented_library import InstrumentedLibrary


@pytest.fixture
def library(tmp_path):
    with InstrumentedLibrary(tmp_path) as library:
        yield library
