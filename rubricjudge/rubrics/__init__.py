"""Drafting a rubric, and finding what is wrong with one."""

from rubricjudge.rubrics.checking.check import check_rubric
from rubricjudge.rubrics.drafting.draft import draft_rubric, draft_task_rubrics

__all__ = ["check_rubric", "draft_rubric", "draft_task_rubrics"]
