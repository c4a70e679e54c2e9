// The cards of a run's report, and of a comparison.

const REFERENCES_SHOWN = 3;
const ORDERS = {
  best: (a, b) => b.cider - a.cider,
  worst: (a, b) => a.cider - b.cider,
  apart: (a, b) => Math.abs(b.cider) - Math.abs(a.cider),
  id: (a, b) => collator.compare(a.id, b.id),
};

const clips = JSON.parse(byId("clips").textContent);

function textsOf(clip) {
  return [clip.id, ...(clip.sides ?? [clip]).map((side) => side.caption), ...clip.references];
}

function attentionStrip(row) {
  const shades = atob(row);
  const canvas = element("canvas", { width: shades.length, height: 1 });
  const pen = canvas.getContext("2d");
  pen.fillStyle = "#4484ee"; // reads on both themes
  for (let step = 0; step < shades.length; step++) {
    pen.globalAlpha = shades.charCodeAt(step) / 255;
    pen.fillRect(step, 0, 1, 1);
  }
  return canvas;
}

function gateBar(gate) {
  const fill = element("i", { style: `width: ${100 * gate}%` });
  return element("div", { className: "gate", title: `gate ${gate.toFixed(2)}` }, fill);
}

function wordRows({ words, attention, gates }) {
  if (!words?.length || !(attention || gates)) return [];
  const legend = element(
    "div",
    { className: "word legend" },
    element("span", {}),
    attention && element("div", {}, "attention over time →"),
    gates && element("div", {}, "gate"),
  );
  const rows = words.map((word, at) =>
    element(
      "div",
      { className: "word" },
      element("span", { title: word }, word),
      attention?.[at] && attentionStrip(attention[at]),
      gates?.[at] !== undefined && gateBar(gates[at]),
    ),
  );
  return [legend, ...rows];
}

// A list of the first few references, and a folded list of the rest. References with hits come first.
function referenceLists(references, marked) {
  const list = (items) => element("ul", {}, ...items);
  const items = references.map((text) => element("li", { dir: "auto" }, marked(text)));
  const ordered = items.sort((a, b) => b.childElementCount - a.childElementCount);
  const rest = ordered.slice(REFERENCES_SHOWN);
  const more = rest.length && element("details", {}, element("summary", {}, `${rest.length} more`), list(rest));
  return [list(ordered.slice(0, REFERENCES_SHOWN)), more];
}

function captionLine({ caption }, marked) {
  return element("p", { className: "caption", dir: "auto" }, caption ? marked(caption) : "(empty caption)");
}

function sideBySide(sides, marked) {
  const column = (side) =>
    element(
      "div",
      { className: sides.some((other) => other.cider < side.cider) ? "better" : "" },
      element("small", {}, `${side.name}: CIDEr ${side.cider.toFixed(1)}`),
      captionLine(side, marked),
    );
  return element("div", { className: "sides" }, ...sides.map(column));
}

function card(clip, marked) {
  const label = element("b", {}, clip.label ?? `CIDEr ${clip.cider.toFixed(1)}`);
  return element(
    "article",
    { className: "card" },
    element("header", {}, element("span", { className: "id" }, marked(clip.id)), label),
    clip.filmstrip && element("img", { src: `data:image/jpeg;base64,${clip.filmstrip}`, alt: `Frames of ${clip.id}` }),
    clip.sides ? sideBySide(clip.sides, marked) : captionLine(clip, marked),
    ...wordRows(clip),
    ...referenceLists(clip.references, marked),
  );
}

showPages(clips, textsOf, ORDERS, card);
