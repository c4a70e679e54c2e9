"""COCO's form: {"images": [{"id", "file_name"}], "annotations": [{"image_id", "caption"}]}."""

from dataclasses import replace

from reelcap.data.captions.caption_file import CaptionFile
from reelcap.data.captions.reader import Reader
from reelcap.data.captions.records import Contents, Mention
from reelcap.data.captions.values import clean_name, split_in_path


def read(source: CaptionFile) -> Contents | None:
    if not isinstance(value := source.json, dict) or any(
        isinstance(value.get(key), str) for key in ("video", "video_id")
    ):
        return None
    annotations, images, where = value.get("annotations"), value.get("images"), f"{source.path}, images"
    images = (
        [image for image in images if isinstance(image, dict) and image.get("id")] if isinstance(images, list) else []
    )
    only_listed = bool(images) and not annotations and split_in_path(source.path) == "test"
    if not isinstance(annotations, list) and not only_listed:
        return None
    reader = Reader(source.path, source.settings)
    reader.records(annotations or [], lambda at: f"{source.path}, annotations[{at}]")
    if only_listed:
        reader.mentions += [Mention(clean_name(image["id"], where), split="test") for image in images]
    named = [image for image in images if image.get("file_name")]
    renames = [(clean_name(image["id"], where), clean_name(image["file_name"], where)) for image in named]
    return replace(reader.contents("COCO JSON"), renames=renames)
