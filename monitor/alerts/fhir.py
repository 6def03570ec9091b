"""Alerts as a FHIR R4 bundle of RiskAssessment resources.

A score is not the chance of an outcome, so it is an extension and not `probabilityDecimal`. `qualitativeRisk` is left
out too: its "high" means likelier than not.
"""

from collections.abc import Iterable, Iterator
from typing import Any
from uuid import NAMESPACE_URL, uuid5

from monitor import formats
from monitor.alerts.export import heading
from monitor.clock import stamp
from monitor.risk.rules import RISK_DEFINITIONS
from monitor.store.alert_search import Alert, Evidence

SYSTEM = "urn:monitor"
# FHIR R4 2.5.0.1 requires a URL, not a URN. It is the same for every service, and `.invalid` is nobody's (RFC 2606).
EXTENSION_BASE_URL = "https://monitor.invalid/fhir/StructureDefinition"
EXTENSIONS = (
    "priority",
    "acute",
    "state",
    "outcome",
    "score",
    "threshold",
    "global_part",
    "local_part",
    "model",
    "export_revision",
)
VALUE_KEYS = {str: "valueString", float: "valueDecimal", bool: "valueBoolean", int: "valueInteger"}
METHOD = "Automated ranking of social media posts for human review. It is not a diagnosis."


def _extension(name: str, value: float | str) -> dict[str, Any]:
    return {"url": f"{EXTENSION_BASE_URL}/{name}", VALUE_KEYS[type(value)]: value}


def _basis(post: Evidence) -> dict[str, Any]:
    quoted = formats.printable(post.passage or post.text).strip()
    return {"display": heading(post) + f": {quoted}" * bool(quoted)}


def _resource(alert: Alert) -> dict[str, Any]:
    return {
        "resourceType": "RiskAssessment",
        "id": f"alert-{alert.uid}",
        "meta": {"versionId": str(alert.export_revision)},
        "extension": [_extension(name, value) for name in EXTENSIONS if (value := getattr(alert, name)) is not None],
        "identifier": [{"system": f"{SYSTEM}:alert", "value": alert.uid}],
        "status": "final" if alert.state == "resolved" else "preliminary",
        "method": {"text": METHOD},
        "subject": {"type": "Patient", "identifier": {"system": f"{SYSTEM}:user", "value": alert.user}},
        "occurrenceDateTime": stamp(alert.opened_utc),
        "basis": list(map(_basis, alert.evidence)),
        "prediction": [{"outcome": {"text": RISK_DEFINITIONS[alert.risk].label}}],
    }


def bundle(alerts: Iterable[Alert]) -> Iterator[str]:
    yield '{"resourceType": "Bundle", "type": "collection"'
    separator = ', "entry": [\n'  # FHIR allows no empty list
    for alert in alerts:
        name = uuid5(NAMESPACE_URL, f"{SYSTEM}:alert:{alert.uid}:{alert.opened_utc.isoformat()}")
        yield separator + formats.json_line({"fullUrl": name.urn, "resource": _resource(alert)})
        separator = ","
    yield "]" * (separator == ",") + "}\n"
