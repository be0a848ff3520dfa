"""An undo step in words."""

from storage.annotation_replay import Step
from storage.annotations import Annotations
from storage.labels import ObjectKey

MOST_NAMED = 3


def _listed(annotations: Annotations, logged: list[ObjectKey]) -> str:
    names = list(dict.fromkeys(annotations.current_key(key, removed_too=True).individual for key in logged))
    return ", ".join(names) if len(names) <= MOST_NAMED else f"{len(names)} objects"


def _declared(step: Step) -> list[ObjectKey]:
    return [item.logged_as for action in step.actions for item in action.objects]


def describe(annotations: Annotations, step: Step) -> str:
    """Such as "a stroke on mouse1 in frame 3". Objects have the names that they have now."""
    entries = [entry for action in step.actions for entry in action.entries]
    placements = [placed for action in step.actions for placed in action.placements]
    if renames := step.actions[0].renames:
        return f"the renaming to {renames[0].name}"
    if removed := [item.logged_as for item in step.actions[0].objects if item.removed]:
        return f"the removal of {_listed(annotations, removed)}"
    if not (frames := step.frames):
        if skeletons := step.actions[0].skeletons:
            return f"the names of the keypoints of {skeletons[0].label}"
        if not (declared := _declared(step)):
            return "a propagation"
        first = next(own for own in annotations.steps.values() if declared[0] in _declared(own))
        return f"the {'adding' if first.id == step.id else 'colour'} of {_listed(annotations, declared)}"
    if any(entry.stroke for entry in entries):
        what = "a stroke on"
    elif not any(action.annotated for action in step.actions):
        what = "a deletion of"
    elif any(entry.state == "mask" for entry in entries):
        what = "the mask of" if len(entries) == 1 else "the masks of"
    elif any(entry.state != "cleared" for entry in entries):
        what = "the absence of"
    else:
        names = {name for placed in placements for name in placed.points}
        what = f"the keypoint {names.pop()} of" if len(names) == 1 else "the keypoints of"
    where = f"frame {frames[0]}" if len(frames) == 1 else f"{len(frames)} frames from {min(frames)} to {max(frames)}"
    return f"{what} {_listed(annotations, [own.key for own in entries or placements])} in {where}"
