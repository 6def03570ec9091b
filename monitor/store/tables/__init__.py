"""The schema. A change here needs a migration, and a test fails until it has one."""

from monitor.store.tables.base import Instant, metadata
from monitor.store.tables.cases import (
    UNRESOLVED,
    alerts,
    assessment_failures,
    assessments,
    evidence,
    exported,
    steps,
    thresholds,
)
from monitor.store.tables.content import (
    IS_DELETED,
    IS_VERSION,
    LEASED,
    REDUCED,
    UNSUPPORTED,
    imports,
    posts,
    queue,
    scores,
)
from monitor.store.tables.model_registry import models, serving
from monitor.store.tables.participants import (
    accounts,
    earlier_consents,
    pauses,
    platforms,
    superseded_values,
    tombstones,
    users,
)
from monitor.store.tables.service import audit, marks
from monitor.store.tables.team import assignments, contacts, duties, outbox, post_notices, sessions, staff

__all__ = [
    "IS_DELETED",
    "IS_VERSION",
    "LEASED",
    "REDUCED",
    "UNRESOLVED",
    "UNSUPPORTED",
    "Instant",
    "accounts",
    "alerts",
    "assessment_failures",
    "assessments",
    "assignments",
    "audit",
    "contacts",
    "duties",
    "earlier_consents",
    "evidence",
    "exported",
    "imports",
    "marks",
    "metadata",
    "models",
    "outbox",
    "pauses",
    "platforms",
    "post_notices",
    "posts",
    "queue",
    "scores",
    "serving",
    "sessions",
    "staff",
    "steps",
    "superseded_values",
    "thresholds",
    "tombstones",
    "users",
]
