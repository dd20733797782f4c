"""The pytest plugin that times our episodes."""

import time

import pytest


class Stopwatch:
    """Starts after the first episode, which is the warm-up, with the collection's time on it: the peers make their
    cases on the clock too."""

    started = None

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self):
        began = time.perf_counter()
        result = yield
        self.collecting = time.perf_counter() - began
        return result

    def pytest_runtest_logfinish(self):
        if self.started is None:
            self.started, self.first_episode_at = time.perf_counter() - self.collecting, time.time()
