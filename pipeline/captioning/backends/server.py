"""The back end of a model behind a server: vLLM, llama.cpp, Ollama or a hosted service."""

import base64
import io
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from multiprocessing.pool import ThreadPool
from typing import Any

import numpy as np
from PIL import Image

from reelcap.data.errors import InputError
from reelcap.pipeline.captioning.backends.answers import ONLY_THOUGHTS, caption_in, question
from reelcap.pipeline.captioning.backends.backend import Backend, Candidate, FromFewerFrames, NoCaption, OnCaption
from reelcap.pipeline.captioning.backends.server_client import ServerClient, ServerError
from reelcap.pipeline.captioning.backends.server_fields import first_fields, without_refused
from reelcap.pipeline.captioning.backends.server_retries import TOO_MANY_REQUESTS
from reelcap.pipeline.captioning.backends.settings import NAMED_MODELS_FRAMES
from reelcap.pipeline.features.live import DecodedClip
from reelcap.pipeline.log import log
from reelcap.pipeline.settings.backends import ServerSettings
from reelcap.pipeline.settings.records import Settings

FAILURES_BEFORE_A_CHECK = 3
INTERRUPTED_SECONDS = 5.0
"""How long a run that is interrupted waits for the replies that are on their way."""
OLLAMA_TOKENS_A_FRAME = 1100
"""About what Qwen-VL takes there. Ollama guesses 768, and by that guess drops frames if there are more than four."""
_CONTEXT_IS_FULL = re.compile(r"(?i)exceeds the available context size")
"""What llama.cpp says, also when it runs within Ollama."""
_TOO_MANY_PICTURES = re.compile(
    r"(?i)(at most|too many|more than|maximum|only|limit).{0,40}image|context|too (long|large)"
)
Reply = Candidate | NoCaption | ServerError
"""What comes of one request."""


class _InFlight:
    """The requests that were sent and may be paid for. Once the run stops, no more are sent."""

    def __init__(self) -> None:
        self._is_stopped = False
        self._count = 0
        self._changed = threading.Condition()

    @contextmanager
    def request(self) -> Iterator[None]:
        with self._changed:
            if self._is_stopped:
                raise ServerError("the run has stopped")
            self._count += 1
        try:
            yield
        finally:
            with self._changed:
                self._count -= 1
                self._changed.notify_all()

    def stop(self, wait_seconds: float) -> None:
        """Let no more be sent, and wait for those that were."""
        with self._changed:
            self._is_stopped = True
            if self._count:
                log.info(f"Stopping. Replies that come within {wait_seconds:g} s are kept for the next run.")
            self._changed.wait_for(lambda: not self._count, wait_seconds)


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
        # These two change when the server refuses a request.
        self._fields = first_fields(settings)
        self._frames_that_fit = frames
        self._adapting = threading.Lock()
        self._warn_of_silent_faults()
        log.info(f"Captioning with {settings.name} at {settings.url}.")

    def most_clips(self, n_best: int) -> int:
        """Several clips for each request that can be made at once, so that few wait for the slowest."""
        return 8 * self._settings.requests

    def caption(self, clips: Sequence[DecodedClip], n_best: int) -> Iterator[Candidate | NoCaption]:
        return self.caption_and_report(clips, n_best, lambda clip, caption: None)

    def caption_and_report(
        self, clips: Sequence[DecodedClip], n_best: int, report: OnCaption
    ) -> Iterator[Candidate | NoCaption]:
        """Each clip's caption, in order. After an error or several empty replies, the server itself is tested."""
        in_flight = _InFlight()
        context = copy_context()

        def ask(clip: DecodedClip) -> Reply:
            prompt = question(self._settings.prompt, clip.speech)
            return context.copy().run(self._ask, clip.frames, prompt, in_flight, partial(report, clip))

        with closing(ThreadPool(self._settings.requests)) as threads:  # which, unlike an executor's, hold up no exit
            wait_seconds = INTERRUPTED_SECONDS
            try:
                for clip, reply in zip(clips, threads.imap(ask, clips), strict=True):
                    self._failed_in_a_row = 0 if isinstance(reply, Candidate) else self._failed_in_a_row + 1
                    if isinstance(reply, ServerError) or self._failed_in_a_row >= FAILURES_BEFORE_A_CHECK:
                        self._require_working(clip, reply)
                    yield NoCaption(str(reply)) if isinstance(reply, ServerError) else reply
            except InputError:
                wait_seconds = self._settings.timeout_seconds
                raise
            finally:
                in_flight.stop(wait_seconds)

    def _warn_of_silent_faults(self) -> None:
        """Warn where llama.cpp would answer with another model than was named, or Ollama would drop frames."""
        url = self._settings.url
        name = self._settings.name
        models = self._client.models()
        match models:
            # A router gives each model's `status`, and refuses a name that it does not know.
            case [{"owned_by": "llamacpp", "id": listed} as model] if "status" not in model:
                if name not in (listed, *(model.get("aliases") or ())):
                    log.warning(f"{url} lists {listed}, which may answer in place of {name}.")
        is_ollama = any(model.get("owned_by") == "library" for model in models)
        if is_ollama and self.frames > NAMED_MODELS_FRAMES:
            tokens = OLLAMA_TOKENS_A_FRAME * self.frames
            log.warning(f"Ollama drops the first frames in silence unless its context is over {tokens:,} tokens.")

    def _require_working(self, clip: DecodedClip, failure: Reply) -> None:
        """After a clip has failed, stop the run if the server also fails on as many plain blue pictures."""
        reply = failure
        if not (isinstance(failure, ServerError) and failure.status in (401, 404, TOO_MANY_REQUESTS)):
            blue = np.full_like(clip.frames, (70, 130, 180))
            reply = self._ask(blue, "What colour is this? Answer briefly.", _InFlight(), lambda caption: None)
        if isinstance(reply, ServerError):
            raise self._client.fatal_error(reply, _advice(reply, len(clip.frames)))
        if isinstance(reply, NoCaption):
            raise InputError(f"{self._settings.url}: gives no captions, since {reply.reason}.")
        self._failed_in_a_row = 0

    def _ask(self, frames: np.ndarray, prompt: str, in_flight: _InFlight, report: Callable[[Candidate], None]) -> Reply:
        """Ask about these frames, and again in another way if the server says how. An error is returned, not raised."""

        def send(fields: dict[str, Any], count: int) -> Candidate | NoCaption:
            with in_flight.request():
                request = {"model": self._settings.name, "messages": [_message(frames, count, prompt)], **fields}
                caption = self._caption(self._client.complete(request))
                if isinstance(caption, Candidate):
                    if count < len(frames):
                        caption = FromFewerFrames(caption.text, cut=caption.cut, frames=count)
                    report(caption)
                return caption

        while True:
            fields = self._fields
            count = min(len(frames), self._frames_that_fit)
            try:
                return self._client.with_retries(partial(send, fields, count))
            except ServerError as error:
                self._adapt(error, count)
                if fields == self._fields and count <= self._frames_that_fit:
                    return error

    def _adapt(self, error: ServerError, frames_sent: int) -> None:
        """Learn from a refusal how to ask from now on. More frames than the default are never reduced."""
        with self._adapting:
            fields = without_refused(self._fields, str(error)) if error.status in (400, 422) else self._fields
            if "temperature" in self._fields and "temperature" not in fields:
                log.warning(f"{self._settings.name} refuses a temperature of 0, so its captions may vary.")
            self._fields = fields
            if _CONTEXT_IS_FULL.search(str(error)) and frames_sent > 1 and self.frames <= NAMED_MODELS_FRAMES:
                self._frames_that_fit = min(self._frames_that_fit, frames_sent - 1)

    def _caption(self, completion: dict[str, Any]) -> Candidate | NoCaption:
        """The caption in a chat completion, or why it has none.

        Not even the first sentence of a reply that was cut off will do, since it may be a bare thought.
        """
        message = completion["message"]
        ending = completion.get("finish_reason")
        answer = _text(message.get("content"))
        if ending == "length":
            return NoCaption(
                f"the reply was cut off at {self._settings.max_tokens:,} tokens "
                "(raise server.max_tokens, or turn thinking off with server.extra)"
            )
        if ending in ("content_filter", "abort", "error") or message.get("refusal"):
            return NoCaption(f"the server withheld its reply ({ending if ending != 'stop' else 'refusal'})")
        if not answer.strip() and (message.get("reasoning") or message.get("reasoning_content")):
            return ONLY_THOUGHTS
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


def _advice(error: ServerError, frames: int) -> str:
    """What the user can do about an error that ends the run, if its status or its words tell."""
    if error.status == 404:
        return "Check --server and --model."
    if error.status == TOO_MANY_REQUESTS:
        return "Its limit is reached. Repeat the command later: finished captions are not asked for again."
    if frames > 1 and (error.status == 413 or _TOO_MANY_PICTURES.search(str(error))):
        return "Raise the server's limit, or lower --frames."
    return ""


def _message(frames: np.ndarray, count: int, prompt: str) -> dict[str, Any]:
    """The user's turn in a chat: `count` of the frames, evenly spread, and then the prompt."""
    chosen = frames[np.linspace(0, len(frames) - 1, count).round().astype(int)]
    pictures = [{"type": "image_url", "image_url": {"url": _data_url(frame)}} for frame in chosen]
    return {"role": "user", "content": [*pictures, {"type": "text", "text": prompt}]}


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
