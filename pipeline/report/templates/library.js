// The cards of a library's clips, which play when they are clicked.

const ORDERS = {
  file: () => 0,
  caption: (a, b) => collator.compare(a.caption, b.caption),
  worst: (a, b) => (a.match ?? 1) - (b.match ?? 1),
  best: (a, b) => (b.match ?? -1) - (a.match ?? -1),
  corrected: (a, b) => b.corrected - a.corrected,
};

const library = JSON.parse(byId("library").textContent);
const clips = library.clips.map(([video, start, end, caption, speech, match, corrected, picture, others]) => {
  const { video: name, link } = library.videos[video];
  return { name, link, start, end, caption, speech, match, corrected, picture, others };
});

function plain(text) {
  return text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
}

function find() {
  const words = plain(byId("search").value).split(/[\s,;.!?"“”]+/).filter(Boolean);
  const textOf = (clip) => (clip.text ??= plain([clip.name, clip.caption, clip.speech, ...clip.others].join("\n")));
  return clips.filter((clip) => words.every((word) => textOf(clip).includes(word))).sort(ORDERS[byId("order").value]);
}

function clock(seconds) {
  const tenths = Math.round(seconds * 10);
  const minutes = Math.floor(tenths / 600);
  const hours = minutes >= 60 ? `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}` : minutes;
  return `${hours}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

function player(clip) {
  const video = element("video", { src: `${clip.link}#t=${clip.start},${clip.end}`, controls: true, autoplay: true });
  const link = element("a", { href: clip.link }, "Open the file");
  const giveUp = () =>
    video.replaceWith(element("p", { className: "note" }, "This browser cannot play it. ", link, `, and go to ${clock(clip.start)}.`));
  video.addEventListener("error", giveUp);
  video.addEventListener("loadedmetadata", () => video.videoWidth || giveUp()); // it would play the sound alone
  video.addEventListener("play", () => document.querySelectorAll("video").forEach((one) => one === video || one.pause()));
  return video;
}

function card(clip) {
  const picture = element("img", { src: clip.picture, alt: `Frames of ${clip.name}` });
  const play = element("button", { className: "play", title: "Play" }, picture);
  play.addEventListener("click", () => play.replaceWith(player(clip)));
  const marks = [
    clip.corrected && element("span", { className: "mark corrected" }, "corrected"),
    clip.match !== null && element("span", { className: "mark" }, `match ${clip.match.toFixed(3)}`),
  ];
  return element(
    "article",
    { className: "card" },
    element("header", {}, element("span", { className: "id" }, clip.name), element("b", {}, `${clock(clip.start)} to ${clock(clip.end)}`)),
    play,
    element("p", { className: "caption", dir: "auto" }, clip.caption || "(empty caption)"),
    clip.speech && element("p", { className: "speech", dir: "auto" }, element("q", {}, clip.speech)),
    clip.others.length && element("ul", {}, ...clip.others.map((text) => element("li", { dir: "auto" }, text))),
    ...marks,
  );
}

showPages(clips.length, find, card);
