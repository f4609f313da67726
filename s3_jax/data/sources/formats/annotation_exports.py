"""The nested JSON of Label Studio and COCO, as one flat record for each image."""

from collections import defaultdict
from typing import Any

type Record = dict[str, Any]


def is_label_studio_task(item: Any) -> bool:
    has_data = isinstance(item, dict) and isinstance(item.get("data"), dict)
    return has_data and ("annotations" in item or "completions" in item)


def convert_label_studio_task(task: Record) -> Record:
    """The task's data, and `annotation.NAME` for each control. Predictions are not labels."""
    annotations = task.get("annotations") or task.get("completions") or []
    submitted = [annotation for annotation in annotations if not annotation.get("was_cancelled")]
    ground_truth = [annotation for annotation in submitted if annotation.get("ground_truth")]
    labels: dict[str, list[str]] = defaultdict(list)
    for annotation in ground_truth or submitted:
        for result in annotation.get("result") or []:
            value = result.get("value") or {}
            paths = value.get("taxonomy") or []
            if names := value.get("choices") or ["/".join(path) for path in paths]:
                labels[result.get("from_name", "label")] += names
    return {**task["data"], "annotation": dict(labels)}


def is_coco(content: Record) -> bool:
    return {"images", "annotations", "categories"} <= content.keys()


def convert_coco(content: Record) -> list[Record]:
    """An image's labels are the categories of its annotations."""
    names = {category["id"]: category["name"] for category in content["categories"]}
    labels = defaultdict(list)
    for annotation in content["annotations"]:
        labels[annotation["image_id"]].append(names[annotation["category_id"]])
    return [
        {"path": image["file_name"], "label": labels[image["id"]]} for image in content["images"]
    ]
