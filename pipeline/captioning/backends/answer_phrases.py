"""What a chat model says about its answer, and not about the video: openings, labels, closing offers and refusals.

Each pattern needs more than a first word, since "Sure-footed goats" and "Here are two dogs" begin real captions.
"""

import regex


def _any_of(*patterns: str) -> str:
    return "(?:" + "|".join(patterns) + ")"


def _compiled(*patterns: str) -> regex.Pattern:
    """A pattern that matches any of these, in any letter case."""
    return regex.compile(_any_of(*patterns), regex.IGNORECASE)


_EMOJI = r"\p{Extended_Pictographic}[\p{Extended_Pictographic}\p{Emoji_Modifier}\u200d\ufe0f]*"
_I_AM = r"I(?:['’]m| am)"
_DO_NOT = r"I do(?:n['’]t| not)"
_MEDIA = r"(?:images?|videos?|clips?|frames?|pictures?|photos?|attachments?)"

# Openings

_ASSENT_WORDS = _any_of(
    "sure(?: thing)?|certainly|of course|okay|ok|alright|all right|absolutely|got it|understood|no problem",
    "(?:great|good) question|here (?:you|we) (?:go|are)|here it is|let(?:['’]s| me) see",
    rf"(?:I['’]d be |I would be |{_I_AM} )?(?:happy|glad) to(?: (?:help|assist)[\w ]{{0,30}})?",
    "I['’]d love to(?: help)?",
    r"(?:I can|let me) (?:help|do that)[\w ]{0,30}",
    r"thanks? (?:you )?for (?:sharing|providing)[\w ]{0,30}",
    "¡?claro(?: que s[ií])?|¡?por supuesto|bien sûr|natürlich|gerne?|certo|certamente|конечно",
    "好的|当然(?:可以)?|もちろんです",
)
_PAUSE = r"(?:(?: ?[!.,:]+| [-–])(?: |$)| ?— ?|[！，。]|$)"
_ASSENT = _compiled(rf"{_ASSENT_WORDS}{_PAUSE}(?:{_EMOJI} ?)?")
_GREETING = _compiled(
    r"(?:yes|hello|hi|hi there|great|perfect|hmm)(?:[!.](?: (?-i:(?!\p{Ll}))|$)|, (?=here\b|of course|sure\b))"
)

# A label is a name for the answer among words that say nothing of any video.
_NAME = r"(?:captions?|descriptions?|sentences?|summary|options?|suggestions?|answer|response|output|assistant)"
_FILLER = _any_of(
    "a|an|the|this|that|these|those|my|your|you|me|I|it|its|here|below|following|what|for|of|in|on|to|from|with|as",
    "and|or|is|are|be|would|could|might|can|will|s|ll|d|let|based|see|write|give|suggest|happens|shows|attempt|take",
    r"some|few|several|couple|one|two|three|single|\d+|line|more|most|different",
    "short|brief|concise|simple|detailed|descriptive|possible|suitable|fitting|good|final|best",
    "suggested|requested|provided?|given|shown|generated|(?:describ|captur|summari[sz])(?:es?|ing)",
    f"{_MEDIA}|scene|sequence|content",
)
_PLAIN_WORDS = _compiled(rf"(?:\W*+(?:{_NAME}|{_FILLER})\b)++[ ,)]*")
_NAMES_THE_ANSWER = _compiled(rf"\b(?:{_NAME}|describe|what I (?:can )?see|what(?:['’]s| is) happening)\b")
_HERE_IS = r"(?:(?:based on|looking at|after|from)\b[^,]*, )?(?:here(?:['’]s| is| are)|below (?:is|are))\b"
_PRESENTS = _compiled(_HERE_IS, r"the following is\b")
_PRESENTS_A_CAPTION = _compiled(
    rf"{_HERE_IS} (?:an? |the )?(?:(?!an? |the )[\w-]+,? ){{0,4}}(?:caption|description)s?"
    r"(?:$| (?:for|of|that|describing|based|you)\b)"
)
_PRESENTS_IN_ANOTHER_LANGUAGE = _compiled(
    r"(?:voici|hier (?:ist|sind)|aquí (?:tienes|está|hay)|aqui está|ecco|вот)\b", "以下[是は]|这是|下面是"
)
_NAME_IN_ANOTHER_LANGUAGE = _compiled(
    "légende|description|beschreibung|(?:bild)?unterschrift|descripción|descrição|legenda|descrizione|didascalia",
    "описание|подпись|(?:视频)?描述|字幕|説明|キャプション",
)
_LEADS_TO_WHAT_IS_SEEN = _compiled(
    rf"(?!(?:the|this|these) {_MEDIA} ).*\b(?:(?:read|say|show|display)(?:s|ing)?|words?|text|message|with|including)"
)
_UP_TO_A_COLON = _compiled(r'([^:："“.!?]{1,200})(?::(?: |$|(?=\p{L}|["“]))|： ?)')
_QUOTED_SENTENCE = r'["“][^"“”]*(?:[.!?]["”](?! [a-z])|["”]\.?$)'
_UP_TO_A_PAUSE = _compiled(rf"(.{{1,200}}?)(?:[.!]+(?: |$)| [-–] | ?— ?|$|(?<= is| be),? (?=(?-i:{_QUOTED_SENTENCE})))")
_SPEAKS_OF_ITSELF = _compiled(r"(?:here|below|I|let me)\b|caption [-–—]")
_CAPTION_LABEL = _compiled(r"(?:final )?(?:caption|answer)(?::(?: |$)|$)")

# Closings

_OFFER = _any_of(
    r"(?:please )?let me know (?:if|whether|what|which)",
    r"(?:I )?hope (?:this|that) helps",
    r"would you like (?:me to|an?|any|more|to)|do you want me to|is there anything else|feel free to (?:ask|let)",
    r"if you(?:['’]d| would)? (?:like|want|need)\b[^.!?]*\b(?:I can|let me know)",
)
_CLOSING = _compiled(rf'(?:^|(?<=[.!?"”] )){_OFFER}\b[^"“”]{{0,300}}$')
_TRAILING_EMOJI = _compiled(rf"(?<=[.!?])(?: ?{_EMOJI}| #\p{{L}}\w*){{1,30}}+$")

# Refusals

_APOLOGY = _any_of(
    rf"(?:{_I_AM} )?(?:so |very |really )?sorry", "I apologi[sz]e|(?:my )?apologies|unfortunately", f"{_I_AM} afraid"
)
_SORRY_BUT = rf"(?:{_APOLOGY}[,.!]? (?:but )?)"
_CANNOT = _any_of(
    r"I (?:can['’]?t|can ?not|could ?n['’o]t|won['’]t|will not|must not)(?: be able to)?",
    rf"(?:{_I_AM}|I was) (?:unable|not (?:able|allowed|permitted|going|comfortable))(?: to)?",
    r"I(?:['’]d| would) (?:rather not|prefer not to)",
    rf"{_DO_NOT} (?:have the (?:cap)?ability to|feel comfortable)",
)
_TASK = _any_of(  # the stems of verbs
    r"help(?! but\b| (?!identif|describ)\w+ing\b)",
    "assist|provid|describ|caption|generat|creat|writ|produc|compl[ye]|fulfil|analy[sz]",
    "process|identify|recogni[sz]|answer|respond|comment|engag|discuss|interpret|access|view|watch|continu|proceed",
    r"offer|give|shar|do (?:that|this|so)\b|tell who",
)
_THE_MEDIA = rf"(?:the |any |an? |this |these |your )?{_MEDIA}"
_IT_SEEMS = r"(?:it (?:seems|looks|appears) (?:like |that )?)?"
_DECLINES = _any_of(
    rf"{_CANNOT} (?:\w+ly )?(?:{_TASK}|(?:see|open|play) {_THE_MEDIA})",
    rf"(?:unable to|cannot) {_TASK}[^,]*$",
    rf"I (?:must|have to) (?:\w+ly )?(?:decline|refuse)|I refuse to {_TASK}",
    r"(?:that|this)(?:['’]s| is) not something I\b",
    rf"(?:as|{_I_AM}(?: just| only)?) an? (?:AI|(?:large )?language model|text-based)\b[^.]*\b(?:I|cannot|can['’]t)\b",
    rf"(?:this|the|your) (?:request|content|{_MEDIA}) (?:violates|\w+ against) [\w '’]{{0,30}}(?:polic|guideline)",
)
_MISSES_THE_FRAMES = _any_of(
    rf"{_DO_NOT} (?:see|have access to) {_THE_MEDIA}",
    rf"{_IT_SEEMS}(?:there (?:is|are|was) )?no {_MEDIA} (?:was |were |ha\w+ been )?(?:provided|attached|uploaded)",
    rf"{_IT_SEEMS}you (?:(?:have|did)(?:n['’]t| not)|forgot to) (?:attach|upload|provide)",
    rf"(?:please|(?:could|can) you(?: please)?) (?:provide|upload|share|attach) {_THE_MEDIA}",
)
_REFUSAL = _compiled(
    f"{_SORRY_BUT}?(?:{_DECLINES}|{_MISSES_THE_FRAMES})",
    f"{_SORRY_BUT}(?:{_CANNOT}|{_DO_NOT} (?:know|have))",
    r"(?:lo siento|mi dispiace|desculpe|sinto muito)\b.{0,20}\b(?:no puedo|non posso|não posso)",
    r"(?:je suis )?désolée?\b.{0,20}\bje ne peux",
    r"(?:(?:es )?tut mir leid|entschuldigung|leider)\b.{0,20}\b(?:ich kann|kann ich)",
    r"(?:извините|к сожалению)\b.{0,20}\bне могу",
    "(?:很|非常)?(?:抱歉|对不起).{0,20}(?:无法|不能)|我无法",
    "申し訳.{0,40}(?:できません|かねます)",
    "죄송.{0,40}수 없",
)
_NO_CAPTION = _compiled(
    rf"(?:{_APOLOGY}|n/a)[.!]*$",
    rf"(?:{_I_AM} (?:\w+ )?sorry|I apologi[sz]e|my apologies)(?:,| but\b| for\b)|sorry, (?:but|this|that|as)\b",
    f"{_I_AM} (?:programmed|designed) to",
)
"""These begin no caption, whatever follows."""
_CAVEAT = _compiled(
    rf"{_SORRY_BUT}?(?:{_CANNOT} (?:identify|recogni[sz]e|name|tell who|watch|play|view videos)|{_DO_NOT} know who)"
    rf"[^.!?]*?(?:, but |[.;] (?:however|but),? |\. (?=I can\b|here\b|(?:the|this|these) {_MEDIA} (?:show|depict)))"
    r"(?:I can (?:see|tell you|say)(?: that)? (?!what\b))?"
)
_TO_THE_USER = _compiled(r"[^.!?]*\b(?:I|me|you|your|please)\b")
_THINKING_ALOUD = _compiled(
    r"(?:\w+, )?the user (?:wants|asks|is asking|asked|has asked|needs)\b[^.]*\b(?:me|caption|description|sentence)\b",
    r"(?:\w+, )?(?:I|we) need to (?:write|describe|caption|provide|look|figure|analy[sz]e)",
    r"(?:\w+, )?let(?: me|['’]s) (?:think|look at|analy[sz]e)",
    "thinking process:",
)


def without_opening(line: str, is_caption: bool) -> str:
    """A line without the assent, introduction and label with which it begins; empty if it has nothing else.

    Only where a caption was asked for (`is_caption`) is a "Yes." sure to be no answer.
    """
    while length := _opening_length(line, is_caption):
        line = line[length:].lstrip()
    return line


def _opening_length(line: str, is_caption: bool) -> int:
    """The length of the first phrase of a line if it only leads up to the answer; else 0."""
    if assent := _ASSENT.match(line) or (is_caption and _GREETING.match(line)):
        return assent.end()
    phrase = _UP_TO_A_COLON.match(line)
    if phrase and _is_label(phrase[1].strip()):
        return phrase.end()
    if line.endswith((":", "：")) and _introduces_next_line(line[:-1], is_caption):
        return len(line)
    phrase = _UP_TO_A_PAUSE.match(line)
    if phrase and _PRESENTS_A_CAPTION.match(phrase[1]):
        return phrase.end()
    if phrase and _only_names_the_answer(phrase[1]):
        is_heading = phrase[0] == phrase[1] and len(line.split()) <= 3
        if is_heading or _SPEAKS_OF_ITSELF.match(line) or line[phrase.end() :].startswith(('"', "“")):
            return phrase.end()
    return 0


def _is_label(phrase: str) -> bool:
    """Whether the words before a colon name the answer that follows. "A caption reads" tells of the video instead."""
    if _PRESENTS.match(phrase):
        return bool(_NAMES_THE_ANSWER.search(phrase) or _PLAIN_WORDS.fullmatch(phrase))
    if _PRESENTS_IN_ANOTHER_LANGUAGE.match(phrase):
        return bool(_NAME_IN_ANOTHER_LANGUAGE.search(phrase))
    without_remark = regex.sub(r" \([^()]*\)$", "", phrase)
    return _only_names_the_answer(without_remark) or bool(_NAME_IN_ANOTHER_LANGUAGE.fullmatch(phrase))


def _introduces_next_line(phrase: str, is_caption: bool) -> bool:
    """Whether a line that ends in a colon is no part of the answer. A longer answer may have headings of its own."""
    if _PRESENTS.match(phrase) or _PRESENTS_IN_ANOTHER_LANGUAGE.match(phrase):
        return True
    return is_caption and not _LEADS_TO_WHAT_IS_SEEN.fullmatch(phrase)


def _only_names_the_answer(phrase: str) -> bool:
    return bool(_PLAIN_WORDS.fullmatch(phrase) and _NAMES_THE_ANSWER.search(phrase))


def is_labelled_caption(line: str) -> bool:
    """Whether a line begins with a label such as "Caption:", which makes all before it the model's working."""
    return bool(_CAPTION_LABEL.match(line))


def without_closing(line: str) -> str:
    """A line without an offer of more help at its end, or emoji and hashtags after its last sentence."""
    return _TRAILING_EMOJI.sub("", _CLOSING.sub("", line).rstrip())


def without_caveat(line: str) -> str:
    """A line without an "I can't identify people, but" before its description. One that has none stays as it is."""
    if not (caveat := _CAVEAT.match(line)):
        return line
    rest = without_opening(line[caveat.end() :], is_caption=True)
    describes = not _TO_THE_USER.match(rest) if rest else line.endswith(":")
    return rest if describes else line


def is_refusal(text: str, is_caption: bool) -> bool:
    """Whether a text declines the task. A bare "Sorry." may well answer another question, such as what a sign says."""
    return bool(_REFUSAL.match(text) or (is_caption and _NO_CAPTION.match(text)))


def is_thinking_aloud(text: str) -> bool:
    """Whether a text begins as the thoughts of a reasoning model do, where a server has left out their tags."""
    return bool(_THINKING_ALOUD.match(text))
