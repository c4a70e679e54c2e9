"""COCO's form: {"images": [{"id", "file_name"}], "annotations": [{"image_id", "caption"}]}."""

from data.captions.fields import clean_name, read_record
from data.captions.records import Contents
from data.captions.source import Source


def read(source: Source) -> Contents | None:
    if not isinstance(source.json, dict) or not isinstance(annotations := source.json.get("annotations"), list):
        return None
    rows = [read_record(record, f"{source.path}, annotations[{at}]") for at, record in enumerate(annotations)]
    images, where = source.json.get("images"), f"{source.path}, images"
    renames = [
        (clean_name(image["id"], where), clean_name(image["file_name"], where))
        for image in (images if isinstance(images, list) else [])
        if isinstance(image, dict) and image.get("id") and image.get("file_name")
    ]
    return Contents("COCO JSON", rows, renames)
