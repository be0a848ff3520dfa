"""Declaring the objects of a video."""

from collections.abc import Sequence

from octron_engine.core.palette import COLOURS, colour
from storage.annotations import AnnotatedObject, Annotations, project_labels
from storage.errors import UserError
from storage.labels import Label, ObjectKey

MAX_OBJECTS = 500


def declarations(annotations: Annotations, wanted: Sequence[tuple[Label, str]]) -> list[AnnotatedObject]:
    """The (label, individual) pairs that the video lacks, ready to write. A label means one thing in a project."""
    labels = project_labels(annotations.project)
    objects = dict(annotations.objects)
    for label, individual in sorted(wanted, key=lambda pair: "role" not in pair[0].model_fields_set):
        known = labels.setdefault(label.name, label)
        if known != label and "role" in label.model_fields_set:
            was = f"a part of {known.kind}" if known.role == "part" else known.role
            raise UserError(f"The label {label.name} is already in use as {was}. Choose another name.")
        if ObjectKey(label.name, individual) not in objects:
            if other := next(
                (k for k, o in objects.items() if k.individual == individual and o.label.kind != known.kind), None
            ):
                raise UserError(f"{individual} names both a {other.label} and a {label.name}. Give each its own name.")
            used = {item.colour for item in objects.values()}
            free = next((option for option in COLOURS if option not in used), colour(len(objects)))
            objects[ObjectKey(label.name, individual)] = AnnotatedObject(
                label=known, individual=individual, colour=free
            )
    if len(objects) > MAX_OBJECTS:
        raise UserError(f"That makes {len(objects)} objects in one video; the limit is {MAX_OBJECTS}.")
    return [item for key, item in objects.items() if key not in annotations.objects]
