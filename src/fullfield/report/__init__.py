"""Figures, animations and the HTML page."""

from fullfield.report.page import check_report, write_report
from fullfield.report.plotting import animate, plot

__all__ = ["animate", "check_report", "plot", "write_report"]
