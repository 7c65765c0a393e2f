"""Production against a candidate."""

from antumbra_services.sink.app.report.building import candidate_report
from antumbra_services.sink.app.report.shape import Report

__all__ = ["Report", "candidate_report"]
