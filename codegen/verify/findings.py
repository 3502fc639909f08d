"""The results of `nuvecgen check`, as plain records."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum


class Status(StrEnum):
    PROVED = "proved"
    SAMPLED = "sampled"
    """A derivative agrees with differences, and has no proof."""
    PASSED = "passed"
    WARNING = "warning"
    NOT_RUN = "not run"
    FAILED = "failed"


@dataclass(frozen=True)
class Finding:
    name: str
    """vjp, jvp, linearity, transpose, edges, float32, masks, triton or metal; or forward."""
    status: Status
    detail: str
    is_weak: bool = False
    """It agrees, but at few samples, or with many sides of its conditions unreached."""


@dataclass(frozen=True)
class Checked:
    op: str
    findings: tuple[Finding, ...]

    @property
    def has_failed(self) -> bool:
        return any(finding.status == Status.FAILED for finding in self.findings)
