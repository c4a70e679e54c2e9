"""COCO's form: {"images": [{"id", "file_name"}], "annotations": [{"image_id", "caption"}]}."""

from dataclasses import replace

from reelcap.data.captions.caption_file import CaptionFile
from reelcap.data.captions.reader import Reader
from reelcap.data.captions.records import Contents, Mention
from reelcap.data.captions.values import clean_name, split_in_path


def read(file: CaptionFile) -> Contents | None:
    """Read COCO's JSON, or return None for another form. A test split's file may list images and no annotations."""
    document = file.json
    if not isinstance(document, dict) or any(isinstance(document.get(key), str) for key in ("video", "video_id")):
        return None
    annotations = document.get("annotations")
    images = []
    if isinstance(document.get("images"), list):
        images = [image for image in document["images"] if isinstance(image, dict) and image.get("id")]
    only_lists_images = bool(images) and not annotations and split_in_path(file.path) == "test"
    where = f"{file.path}, images"
    reader = Reader(file.path, file.settings)
    if only_lists_images:
        reader.mentions += [Mention(clean_name(image["id"], where), split="test") for image in images]
    elif isinstance(annotations, list):
        reader.records(annotations, lambda index: f"{file.path}, annotations[{index}]")
    else:
        return None
    named = [image for image in images if image.get("file_name")]
    renames = [(clean_name(image["id"], where), clean_name(image["file_name"], where)) for image in named]
    return replace(reader.contents("COCO JSON"), renames=renames)
