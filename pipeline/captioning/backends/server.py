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
"""As many frames as fit Ollama's default context, beside a prompt."""
OLLAMA_TOKENS_A_FRAME = 768
Reply = Candidate | NoCaption | ServerError
"""What comes of one request."""


class ServerBackend(Backend):
    """Sends each clip's key frames to a server, several clips at once."""

    short_side = 512
    chooses_frames = True

    def __init__(self, settings: ServerSettings, frames: int) -> None:
        self.frames = frames
        self.fewest_clips = settings.requests
        self._settings = settings
        self._client = ServerClient(settings.url, settings.timeout_seconds)
        self._failed_in_a_row = 0
        self._warn_of_silent_faults()
        log.info(f"Captioning with {settings.name} at {settings.url}.")

    def most_clips(self, n_best: int) -> int:
        """Several clips for each request that can be made at once, so that few wait for the slowest."""
        return 8 * self._settings.requests

    def caption(self, clips: Sequence[DecodedClip], n_best: int) -> Iterator[Candidate | NoCaption]:
        """Each clip's caption, in order. After an error or several empty replies, the server itself is tested."""
        stopped = threading.Event()
        context = copy_context()

        def ask(clip: DecodedClip) -> Reply | None:
            if stopped.is_set():
                return None
            return context.copy().run(self._ask, clip.frames, question(self._settings.prompt, clip.speech))

        with closing(ThreadPool(self._settings.requests)) as threads:  # which, unlike an executor's, hold up no exit
            try:
                for clip, reply in zip(clips, threads.imap(ask, clips), strict=True):
                    assert reply
                    self._failed_in_a_row = 0 if isinstance(reply, Candidate) else self._failed_in_a_row + 1
                    if isinstance(reply, ServerError) or self._failed_in_a_row >= FAILURES_BEFORE_A_CHECK:
                        self._require_working(clip, reply)
                    yield NoCaption(str(reply)) if isinstance(reply, ServerError) else reply
            finally:
                stopped.set()

    def _warn_of_silent_faults(self) -> None:
        """Warn where llama.cpp would answer with another model than was named, or Ollama would drop frames."""
        url = self._settings.url
        name = self._settings.name
        by_owner = {model.get("owned_by"): model["id"] for model in self._client.models()}
        if by_owner.get("llamacpp", name) != name:
            log.warning(f"{url} lists {by_owner['llamacpp']}, which may answer in place of {name}.")
        is_ollama = "library" in by_owner
        if is_ollama and self.frames > OLLAMA_FRAMES:
            tokens = OLLAMA_TOKENS_A_FRAME * self.frames
            log.warning(f"Ollama drops the first frames in silence unless its context is over {tokens:,} tokens.")

    def _require_working(self, clip: DecodedClip, failure: Reply) -> None:
        """After a clip has failed, stop the run if the server also fails on as many plain blue pictures."""
        if isinstance(failure, ServerError) and failure.status in (401, 404):
            raise self._client.fatal_error(failure, "Check --server and --model.")
        reply = self._ask(np.full_like(clip.frames, (70, 130, 180)), "What colour is this? Answer briefly.")
        if isinstance(reply, ServerError):
            may_be_too_many = reply.status == 400 and len(clip.frames) > 1
            advice = "If it takes fewer pictures at once, lower --frames." if may_be_too_many else ""
            raise self._client.fatal_error(reply, advice)
        if isinstance(reply, NoCaption):
            raise InputError(f"{self._settings.url}: gives no captions, since {reply.reason}.")
        self._failed_in_a_row = 0

    def _ask(self, frames: np.ndarray, prompt: str) -> Reply:
        """Make one request with these frames and this prompt. Its error is returned, and not raised."""
        settings = self._settings
        pictures = [{"type": "image_url", "image_url": {"url": _data_url(frame)}} for frame in frames]
        message = {"role": "user", "content": [*pictures, {"type": "text", "text": prompt}]}
        request = {"model": settings.name, "messages": [message], "max_tokens": settings.max_tokens, "temperature": 0}
        try:
            return self._caption(self._client.complete(request))
        except ServerError as error:
            return error

    def _caption(self, completion: dict[str, Any]) -> Candidate | NoCaption:
        """The caption in a chat completion, or why it has none.

        Not even the first sentence of a reply that was cut off will do, since it may be a bare thought.
        """
        message = completion["message"]
        ending = completion.get("finish_reason")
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
    """The text of a message's content, which some services send as a list of parts."""
    if isinstance(content, list):
        return "".join(_text(part.get("text")) for part in content if isinstance(part, dict))
    return content if isinstance(content, str) else ""


def _data_url(frame: np.ndarray) -> str:
    """The frame as a JPEG inside a URL."""
    encoded = io.BytesIO()
    Image.fromarray(frame).save(encoded, "JPEG", quality=90)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"
