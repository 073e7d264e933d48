import pytest

from gpulinalg._kernels import glm as kernel


@pytest.fixture(params=["whole", "in passes"])
def either_way(request, monkeypatch):
    if request.param == "in passes":
        monkeypatch.setattr(kernel, "_MOST_WHOLE_ENTRIES", 0)
