"""Stanford's PTB tokenizer, with pycocoevalcap's options: the one behind published scores."""

import re
from collections.abc import Sequence

from pipeline.metrics.java import filter_lines
from pipeline.progress import Update, unshown


def ptb_tokenize(captions: Sequence[str], update: Update = unshown) -> list[str]:
    """Each caption's tokens, joined by spaces."""
    from pycocoevalcap.tokenizer.ptbtokenizer import PUNCTUATIONS, STANFORD_CORENLP_3_4_1_JAR

    # It streams, so more heap would only fill with garbage.
    program = ("-Xmx256m", "-cp", STANFORD_CORENLP_3_4_1_JAR, "edu.stanford.nlp.process.PTBTokenizer")
    dropped = frozenset(PUNCTUATIONS)
    # The tokenizer starts a new line at CR or U+2028 too, which would give every later caption to the wrong video.
    lines = [" ".join(caption.split()) for caption in captions]
    # It would also read from an unfinished `<a href="` through later captions, as one token.
    lines = [re.sub("<(?=.*=)", "< ", line) if "<" in line else line for line in lines]
    timeout_seconds = 300 + len(lines) / 100
    answers = filter_lines("tokenizer", [*program, "-preserveLines", "-lowerCase"], lines, timeout_seconds, update)
    return [" ".join(token for token in line.rstrip().split(" ") if token not in dropped) for line in answers]
