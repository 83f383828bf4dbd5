"""Routes that correct an earlier result."""

from fastapi import APIRouter, Response
from pydantic import BaseModel

from hemalum.annotator import replies
from hemalum.annotator.editing.review_edits import ReviewEdit
from hemalum.annotator.replies import reply
from hemalum.annotator.viewing import Earlier

router = APIRouter(prefix="/api/images/{image}/results/{run}/review")


class Change(BaseModel):
    revision: str
    edit: ReviewEdit


@router.get("")
def read(result: Earlier) -> Response:
    return reply(replies.review(result, None, result.review.read()))


@router.post("")
def edit(result: Earlier, change: Change) -> Response:
    return reply(replies.review(result, *result.review.edit(change.revision, change.edit)))


@router.get("/published")
def published(result: Earlier) -> Response:
    """Waits until `summary.csv` has the corrections."""
    now = result.review.published()
    return reply(replies.review(result, now.corrections, now))


@router.get("/tumor")
def tumor(result: Earlier) -> Response:
    return reply(result.review.tumor())
