"""The page's requests. A photo is named by its place in the folder, so no path comes from outside."""

import mimetypes
from pathlib import Path
from typing import Annotated, Literal

from fastapi import Body, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Field, FiniteFloat

from vocal.classes import as_typed, split_list
from vocal.support.errors import VocalError
from vocal.teach import edits, export, pictures, views
from vocal.teach.answers import Step
from vocal.teach.project import DatasetForm
from vocal.teach.records import Box, Change, Class, Size
from vocal.teach.runs import RUN_FILES, ModelSize
from vocal.teach.session import Session

_EXPORT_PATIENCE = 2.0  # seconds, for the fit after an answer that was just given
_Corners = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
_Text = Annotated[str, Field(max_length=100_000)]
_Alike = Literal["ask", "same", "apart"]  # for a name that looks like another class's


class _Answer(BaseModel):
    photo: int
    class_id: int = Field(alias="class")
    box: _Corners
    yes: bool = True
    size: Size | None = None  # of the photo that the user saw


class _BoxEdit(BaseModel):
    class_id: int | None = Field(None, alias="class")
    box: _Corners | None = None
    yes: bool | None = None


class _Mark(BaseModel):
    complete: bool
    size: Size | None = None


class _OwnThreshold(BaseModel):
    threshold: float | None = Field(ge=0, lt=1)


class _Doubt(BaseModel):
    text: _Text
    box: int | None = None


class _ClassEdit(BaseModel):
    name: _Text | None = None
    synonyms: tuple[_Text, ...] | None = None
    descriptions: tuple[_Text, ...] | None = None
    alike: _Alike = "ask"


class _Names(BaseModel):
    names: _Text
    alike: _Alike = "ask"


def app_for(session: Session) -> FastAPI:
    app, project = FastAPI(openapi_url=None), session.project
    photo_set, answers, training = project.photo_set, project.answers, session.training

    def named(photo: int) -> str:
        if not 0 <= photo < len(photo_set.names):
            raise VocalError(f"there is no photo number {photo}")
        return photo_set.names[photo]

    def sized(photo: int, seen: Size | None) -> tuple[str, Size]:
        name = named(photo)
        size = photo_set.size(name) or photo_set.open(name).size
        if seen and seen != size:
            raise VocalError(f"not saved: {name} has just been replaced by a photo of another size")
        return name, size

    def acknowledged(change: Change, **more: object) -> Response:
        if session.trainer:
            session.trainer.wake()
        ids = {"boxes": list(change.boxes), "classes": list(change.classes)}
        reopened = bool(change.boxes) and change.step == "do" and None in change.complete.values()
        return JSONResponse({"what": change.what, "reopened": reopened, **ids, **more})

    @app.exception_handler(VocalError)
    def refused(_: Request, error: VocalError) -> Response:
        return JSONResponse({"error": str(error)}, 400)

    @app.exception_handler(RequestValidationError)
    def malformed(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return JSONResponse({"error": f"{first['loc'][-1]!a}: {first['msg']}"}, 422)

    @app.get("/api/photos")
    def photos() -> Response:
        return JSONResponse({"folder": photo_set.root.name, "names": photo_set.names})

    @app.get("/api/state")
    def state(known: str = "") -> Response:
        return (
            Response(status_code=204) if known == views.stamp(session) else JSONResponse(views.state(session))
        )

    @app.get("/api/photos/{photo}")
    def one_photo(photo: int) -> Response:
        return JSONResponse(views.photo(session, named(photo)))

    @app.get("/api/photos/{photo}/picture")
    def picture(photo: int, side: Annotated[int, Query(ge=16, le=8192)] = 4096) -> Response:
        return Response(pictures.whole(photo_set, named(photo), side), media_type="image/jpeg")

    @app.get("/api/photos/{photo}/crop")
    def crop(photo: int, box: Annotated[_Corners, Query()]) -> Response:
        return Response(pictures.crop(photo_set, named(photo), box), media_type="image/jpeg")

    @app.get("/api/questions")
    def questions(count: Annotated[int, Query(ge=1, le=500)] = 12) -> Response:
        return JSONResponse(views.questions(session, count))

    @app.get("/api/boxes")
    def boxes_in(photo: Annotated[list[int], Query(max_length=500)]) -> Response:
        said = answers.said
        return JSONResponse({index: views.boxes(said, named(index)) for index in photo})

    @app.post("/api/classes")
    def add_classes(typed: _Names) -> Response:
        names = list(map(as_typed, split_list(typed.names)))
        with answers.lock:
            alike = {} if typed.alike == "apart" else edits.lookalikes(answers, names)
            if alike and typed.alike == "ask":
                return JSONResponse({"alike": list(alike.items())})
            change = project.edit(edits.add_classes, [Class(name) for name in names if name not in alike])
            ids = {entry.name: class_id for class_id, entry in answers.said.classes.items()}
        return acknowledged(change, named=[ids[alike.get(name, name)] for name in names])

    @app.patch("/api/classes/{class_id}")
    def edit_class(class_id: int, edit: _ClassEdit) -> Response:
        if (
            edit.name
            and edit.alike != "apart"
            and (alike := edits.lookalikes(answers, [edit.name], class_id))
        ):
            return JSONResponse({"alike": list(alike.items())})
        values = edit.model_dump(exclude_none=True, exclude={"alike"})
        return acknowledged(project.edit(edits.edit_class, class_id, **values))

    @app.delete("/api/classes/{class_id}")
    def remove_class(class_id: int) -> Response:
        return acknowledged(project.edit(edits.remove_class, class_id))

    @app.post("/api/boxes")
    def add_boxes(said: Annotated[list[_Answer], Body(max_length=1000)]) -> Response:
        boxes = [Box(*sized(one.photo, one.size), one.class_id, one.box, one.yes) for one in said]
        with answers.lock:  # an id for each, also for one that another tab has given already
            change = project.edit(edits.add_boxes, boxes)
            return acknowledged(change, boxes=[edits.id_of(answers, box) for box in boxes])

    @app.patch("/api/boxes/{box_id}")
    def edit_box(box_id: int, edit: _BoxEdit) -> Response:
        return acknowledged(project.edit(edits.edit_box, box_id, **edit.model_dump(exclude_none=True)))

    @app.delete("/api/boxes/{box_id}")
    def remove_box(box_id: int) -> Response:
        return acknowledged(project.edit(edits.remove_box, box_id))

    @app.put("/api/photos/{photo}/complete")
    def mark_complete(photo: int, mark: _Mark) -> Response:
        return acknowledged(project.edit(edits.mark_complete, *sized(photo, mark.size), mark.complete))

    @app.post("/api/imported/complete")
    def complete_imported(every_class: bool = False) -> Response:
        return acknowledged(project.edit(edits.complete_imported, every_class))

    @app.post("/api/outdated/complete")
    def complete_again() -> Response:
        return acknowledged(project.edit(edits.complete_again))

    @app.post("/api/photos/{photo}/aside")
    def scale_aside(photo: int, size: Annotated[Size, Body(embed=True)]) -> Response:
        return acknowledged(project.edit(edits.scale_aside, *sized(photo, size)))

    @app.delete("/api/photos/{photo}/aside")
    def forget_aside(photo: int) -> Response:
        return acknowledged(project.edit(edits.forget_aside, named(photo)))

    @app.post("/api/dismissed")
    def dismiss_doubt(doubt: _Doubt) -> Response:
        return acknowledged(project.edit(edits.dismiss_doubt, doubt.text, doubt.box))

    @app.put("/api/threshold")
    def set_threshold(threshold: Annotated[float, Body(embed=True, ge=0, lt=1)]) -> Response:
        return acknowledged(project.edit(edits.set_threshold, threshold))

    @app.put("/api/classes/{class_id}/threshold")
    def set_class_threshold(class_id: int, own: _OwnThreshold) -> Response:
        return acknowledged(project.edit(edits.set_class_threshold, class_id, own.threshold))

    @app.post("/api/history/{step}")
    def take(step: Step) -> Response:
        change, before = answers.take(step)
        return acknowledged(change, **views.step(photo_set, change, before))

    @app.post("/api/export/{form}")
    def save(form: Literal["bank"] | DatasetForm) -> Response:
        if form == "bank":
            return JSONResponse(export.bank(session))
        return JSONResponse(export.dataset(project, form, session.ready(_EXPORT_PATIENCE)))

    @app.get("/api/forecast")
    def forecast(unlabelled: bool) -> Response:
        with session.undisturbed():
            return JSONResponse(training.forecast(unlabelled))

    @app.get("/api/runs")
    def runs() -> Response:
        return JSONResponse(training.view())

    @app.post("/api/runs", status_code=204)
    def train(size: Annotated[ModelSize, Body()], unlabelled: Annotated[bool, Body()]) -> None:
        with session.undisturbed():
            training.start(size, unlabelled)

    @app.post("/api/runs/cancel", status_code=204)
    def cancel() -> None:
        training.cancel()

    @app.post("/api/runs/{number}/{action}", status_code=204)
    def go_on(number: int, action: Literal["resume", "onnx"]) -> None:
        (training.resume if action == "resume" else training.export)(number)

    @app.get("/api/runs/{number}/{name}")
    def download(number: int, name: str) -> Response:
        if name not in RUN_FILES or not (path := training.run(number).folder / name).is_file():
            raise VocalError("that run has no such file")
        return FileResponse(path)

    mimetypes.add_type(
        "text/javascript", ".js"
    )  # Windows may call it plain text, which a browser will not run
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True))
    return app
