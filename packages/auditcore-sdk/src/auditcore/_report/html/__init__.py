"""Reports as one page that works offline, and without its script."""

from auditcore._report.html.pages import diff_page, plan_page, report_page

__all__ = ["diff_page", "plan_page", "report_page"]
