// The search of every page: all the words of a query in any order, and whole words before parts of words.
"use strict";

const LETTER = "[\\p{L}\\p{N}]";
const PLAIN_LETTERS = { ø: "o", ł: "l", đ: "d", ı: "i", ß: "ss", æ: "ae", œ: "oe", ς: "σ" };

// A text without case and accents, and with one kind of apostrophe.
function plain(text) {
  if (!/[^\n -_a-~]/.test(text)) return text.toLowerCase(); // ASCII without a backtick, as most text is
  return text
    .replace(/[’‘ʼ′´`]/g, "'")
    .normalize("NFKD")
    .replace(/[\u0300-\u036f]/g, "")
    .toLowerCase()
    .replace(/[øłđıßæœς]/g, (letter) => PLAIN_LETTERS[letter]);
}

// Gives the clips that were found, how many of the first have whole words, and the patterns for each kind of hit.
function search(query, clips, textsOf, order) {
  const words = plain(query).split(/[\s,;.!?"“”]+/).filter(Boolean);
  const escaped = words.map((word) => word.replace(/[\\^$*+|()[\]{}]/g, "\\$&"));
  const parts = escaped.map((word) => new RegExp(word, "gu"));
  const whole = escaped.map((word) => new RegExp(`(?<!${LETTER})${word}(?!${LETTER})`, "gu"));
  const textOf = (clip) => (clip.plainText ??= plain(textsOf(clip).join("\n")));
  const found = clips.filter((clip) => words.every((word) => textOf(clip).includes(word))).sort(order);
  const first = [];
  const last = [];
  for (const clip of found) {
    const hasWholeWords = whole.every((pattern) => textOf(clip).search(pattern) >= 0);
    (hasWholeWords ? first : last).push(clip);
  }
  return { clips: first.concat(last), wholeCount: first.length, whole, parts };
}

// A text as nodes, with a <mark> around each hit.
function markHits(text, patterns) {
  const letters = [...text.normalize("NFC")];
  const plainLetters = letters.map(plain);
  const letterAt = plainLetters.flatMap((letter, at) => Array(letter.length).fill(at));
  const isHit = letters.map(() => false);
  for (const pattern of patterns) {
    for (const hit of plainLetters.join("").matchAll(pattern)) {
      isHit.fill(true, letterAt[hit.index], letterAt[hit.index + hit[0].length] ?? letters.length);
    }
  }
  const nodes = document.createDocumentFragment();
  for (let start = 0; start < letters.length; ) {
    const change = isHit.indexOf(!isHit[start], start);
    const end = change < 0 ? letters.length : change;
    const piece = letters.slice(start, end).join("");
    nodes.append(isHit[start] ? element("mark", {}, piece) : piece);
    start = end;
  }
  return nodes;
}
