"""The back end of a model behind a server: vLLM, llama.cpp, Ollama or a hosted service."""

import base64
import io
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing
from contextvars import copy_context
from dataclasses import replace
from multiprocessing.pool import ThreadPool
from typing import Any

import numpy as np
from PIL import Image

from reelcap.data.errors import InputError
from reelcap.pipeline.captioning.backends.answers import caption_in, question
from reelcap.pipeline.captioning.backends.backend import Backend, Candidate, NoCaption
from reelcap.pipeline.captioning.backends.server_client import ServerClient, ServerError
from reelcap.pipeline.features.live import DecodedClip
from reelcap.pipeline.log import log
from reelcap.pipeline.settings.backends import ServerSettings
from reelcap.pipeline.settings.records import Settings

FAILURES_BEFORE_A_CHECK = 3
OLLAMA_FRAMES = 4
"""As many as fit its default context, beside a prompt."""


class ServerBackend(Backend):
    short_side, chooses_frames = 512, True

    def __init__(self, settings: ServerSettings, frames: int) -> None:
        self._settings, self.frames, self.fewest_clips = settings, frames, settings.requests
        self._client, self._failed_in_a_row = ServerClient(settings.url, settings.timeout_seconds), 0
        owners = {model.get("owned_by"): model["id"] for model in self._client.models()}
        if owners.get("llamacpp", settings.name) != settings.name:
            log.warning(f"{settings.url} lists {owners['llamacpp']}, which may answer in place of {settings.name}.")
        if "library" in owners and frames > OLLAMA_FRAMES:
            log.warning(f"Ollama drops the first frames in silence unless its context is over {768 * frames:,} tokens.")
        log.info(f"Captioning with {settings.name} at {settings.url}.")

    def most_clips(self, n_best: int) -> int:
        """Several for each request, so that few wait for the slowest."""
        return 8 * self._settings.requests

    def caption(self, clips: Sequence[DecodedClip], n_best: int) -> Iterator[Candidate | NoCaption]:
        stopped, context = threading.Event(), copy_context()

        def ask(clip: DecodedClip) -> Candidate | NoCaption | ServerError | None:
            return (
                None
                if stopped.is_set()
                else context.copy().run(self._ask, clip.frames, question(self._settings.prompt, clip.speech))
            )

        with closing(ThreadPool(self._settings.requests)) as threads:  # which, unlike an executor's, hold up no exit
            try:
                for clip, answer in zip(clips, threads.imap(ask, clips), strict=True):
                    assert answer
                    self._failed_in_a_row = 0 if isinstance(answer, Candidate) else self._failed_in_a_row + 1
                    if isinstance(answer, ServerError) or self._failed_in_a_row >= FAILURES_BEFORE_A_CHECK:
                        self._require_working(clip, answer)
                    yield NoCaption(str(answer)) if isinstance(answer, ServerError) else answer
            finally:
                stopped.set()

    def _require_working(self, clip: DecodedClip, failure: Candidate | NoCaption | ServerError) -> None:
        """A server that also fails on as many plain pictures would fail on everything, so the run stops."""
        if isinstance(failure, ServerError) and failure.status in (401, 404):
            raise self._client.stop(failure, "Check --server and --model.")
        answer = self._ask(np.full_like(clip.frames, (70, 130, 180)), "What colour is this? Answer briefly.")
        if isinstance(answer, ServerError):
            too_many = answer.status == 400 and len(clip.frames) > 1
            raise self._client.stop(answer, "If it takes fewer pictures at once, lower --frames." * too_many)
        if isinstance(answer, NoCaption):
            raise InputError(f"{self._settings.url}: gives no captions, since {answer.reason}.")
        self._failed_in_a_row = 0

    def _ask(self, frames: np.ndarray, prompt: str) -> Candidate | NoCaption | ServerError:
        settings = self._settings
        pictures = [{"type": "image_url", "image_url": {"url": _data_url(frame)}} for frame in frames]
        message = {"role": "user", "content": [*pictures, {"type": "text", "text": prompt}]}
        request = {"model": settings.name, "messages": [message], "max_tokens": settings.max_tokens, "temperature": 0}
        try:
            return self._caption(self._client.complete(request))
        except ServerError as error:
            return error

    def _caption(self, choice: dict[str, Any]) -> Candidate | NoCaption:
        """Not even the first sentence of a reply that was cut off will do, since it may be a bare thought."""
        message, ending = choice["message"], choice.get("finish_reason")
        answer = _text(message.get("content"))
        if ending == "length":
            return NoCaption(f"the reply was cut off at {self._settings.max_tokens:,} tokens (server.max_tokens)")
        if ending in ("content_filter", "abort", "error") or message.get("refusal"):
            return NoCaption(f"the server withheld its reply ({ending if ending != 'stop' else 'refusal'})")
        if not answer.strip() and (message.get("reasoning") or message.get("reasoning_content")):
            return NoCaption("the model wrote only its thoughts")
        return caption_in(answer, False, self._settings.one_sentence)


def server_backend(settings: Settings) -> ServerBackend:
    """The back end of the server that `settings` name. Their `steps` is the most frames that it is sent."""
    return ServerBackend(settings.model_config, settings.steps)


def with_model_name(settings: ServerSettings) -> ServerSettings:
    """The settings with the name of the server's only model, if the user gave none."""
    if settings.name:
        return settings
    names = [str(model["id"]) for model in ServerClient(settings.url, settings.timeout_seconds).models()]
    if len(names) != 1:
        listed = f"has {len(names):,} models, such as {', '.join(names[:8])}" if names else "lists no models"
        raise InputError(f"{settings.url}: {listed}. Name one with --model.")
    return replace(settings, name=names[0])


def _text(content: object) -> str:
    """Some services send a list of parts."""
    if isinstance(content, list):
        return "".join(_text(part.get("text")) for part in content if isinstance(part, dict))
    return content if isinstance(content, str) else ""


def _data_url(frame: np.ndarray) -> str:
    Image.fromarray(frame).save(encoded := io.BytesIO(), "JPEG", quality=90)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"
