"""The figures of `/health` as metrics: for Prometheus to scrape, and each site's for OpenTelemetry too."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from opentelemetry import metrics
from prometheus_client.exposition import choose_encoder
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

Health = Mapping[str, Any]


class _Figure(NamedTuple):
    """`key` is its key in the health. With a `label`, it is a table of counts."""

    key: str
    meaning: str
    is_count: bool = True
    label: str | None = None


_OF_THE_PROXY = (
    _Figure("turns", "Turns, by why they went where they did", label="reason"),
    _Figure("turns_without_site", "Turns of no site that has a threshold"),
    _Figure("refused", "Requests that were refused for want of room"),
    _Figure("reloads", "Reloads of the settings", label="outcome"),
    _Figure("in_flight", "Calls in flight", is_count=False),
    _Figure("breaker_open", "1 while the decision model is left alone", is_count=False),
)
_OF_A_SITE = (
    _Figure("turns", "A site's turns"),
    _Figure("decided", "Those that were decided"),
    _Figure("checks", "Checks of decided turns against the chat model", label="outcome"),
    _Figure("agreement", "The share of answered checks that agreed", is_count=False),
    _Figure("saved_usd", "An estimate of the dollars saved, net of checks and decisions", is_count=False),
    _Figure("drifted", "1 once the site is stopped for drift", is_count=False),
    _Figure("idle_seconds", "The time since its last turn, or since it was loaded", is_count=False),
)

_Point = tuple[dict[str, str], float]


def scraped(health: Health, accept: str) -> tuple[bytes, str]:
    """Return the page in a format that the scraper accepts, and its content type."""
    encode, content_type = choose_encoder(accept)
    return encode(_Collected(health)), content_type


def observe_sites(health: Callable[[], Health]) -> None:
    """Offer the sites' figures to OpenTelemetry, which asks for them whenever it exports."""

    def observations(figure: _Figure, _options: object) -> list[metrics.Observation]:
        points = _site_points(figure, health())
        return [
            metrics.Observation(value, {f"s1a.{name}": text for name, text in labels.items()})
            for labels, value in points
        ]

    meter = metrics.get_meter("pytest_s1a")
    for figure in _OF_A_SITE:
        create: Callable[..., object] = meter.create_observable_gauge
        if figure.is_count:
            create = meter.create_observable_counter
        create(f"s1a.site.{figure.key}", [partial(observations, figure)], description=figure.meaning)


class _Collected(Collector):
    def __init__(self, health: Health) -> None:
        self._health = health

    def collect(self) -> Iterator[Metric]:
        for figure in _OF_THE_PROXY:
            yield _family("s1a", figure, _points(figure, self._health, {}))
        for figure in _OF_A_SITE:
            yield _family("s1a_site", figure, _site_points(figure, self._health))


def _family(prefix: str, figure: _Figure, points: Iterable[_Point]) -> Metric:
    name = f"{prefix}_{figure.key}"
    family = (CounterMetricFamily if figure.is_count else GaugeMetricFamily)(name, figure.meaning)
    for labels, value in points:
        family.add_sample(f"{name}_total" if figure.is_count else name, labels, value)
    return family


def _site_points(figure: _Figure, health: Health) -> Iterator[_Point]:
    for name, site in health["sites"].items():
        yield from _points(figure, site | {"drifted": site["state"] == "drifted"}, {"site": name})


def _points(figure: _Figure, holder: Health, labels: dict[str, str]) -> Iterator[_Point]:
    """A figure that is unknown has no point."""
    value = holder[figure.key]
    if figure.label:
        yield from ((labels | {figure.label: name}, float(count)) for name, count in value.items())
    elif value is not None:
        yield labels, float(value)
