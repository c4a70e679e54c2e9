// The cards of a library's clips, which play when they are clicked.

const hasOwnCaption = (clip) => clip.corrected.includes("caption");
const ORDERS = {
  file: () => 0,
  caption: (a, b) => collator.compare(a.caption, b.caption),
  // A caption that a person has corrected needs no review, however low its match.
  worst: (a, b) => hasOwnCaption(a) - hasOwnCaption(b) || (a.match ?? 1) - (b.match ?? 1),
  best: (a, b) => (b.match ?? -1) - (a.match ?? -1),
  corrected: (a, b) => Math.sign(b.corrected.length) - Math.sign(a.corrected.length),
};

const library = JSON.parse(byId("library").textContent);
const clips = library.clips.map(([video, start, end, caption, speech, match, corrected, picture, others, own]) => {
  const { video: name, link } = library.videos[video];
  return { name, link, start, end, caption, speech, match, corrected, picture, others, own };
});

function textsOf(clip) {
  return [clip.name, clip.caption, clip.speech, ...clip.others, ...Object.values(clip.own)];
}

function clock(seconds) {
  const tenths = Math.round(seconds * 10);
  const minutes = Math.floor(tenths / 600);
  const hours = minutes >= 60 ? `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}` : minutes;
  return `${hours}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

// A missing file and an unknown format have the same error code, so only the browser's message tells them apart.
const NOT_FOUND = /MEDIA_ELEMENT_ERROR|Not Found|Failed to open/;

function failure(clip, error) {
  const link = (text) => element("a", { href: clip.link }, text);
  const words = NOT_FOUND.test(error?.message)
    ? [link("The video"), " was not found. If it or this page has moved, caption the library again."]
    : ["This browser cannot play it. ", link("Open the file"), `, and go to ${clock(clip.start)}.`];
  return element("p", { className: "note", tabIndex: -1 }, ...words);
}

function stopAtTheEnd(video, clip) {
  let isWithin = true;
  video.addEventListener("timeupdate", () => {
    const isPast = video.ended || video.currentTime >= clip.end;
    if (isWithin && isPast && !video.seeking) {
      video.pause();
      video.currentTime = clip.start;
    }
    isWithin = !isPast;
  });
  video.addEventListener("seeking", () => (isWithin = video.currentTime < clip.end));
}

// The player takes the place of `button`, and the keyboard's focus with it.
function play(clip, button) {
  const video = element("video", { src: `${clip.link}#t=${clip.start}`, controls: true, autoplay: true, tabIndex: 0 });
  const again = element("button", { className: "again" }, `Play from ${clock(clip.start)}`);
  const player = element("div", {}, video, again);

  function giveUp() {
    const hasFocus = player.contains(document.activeElement);
    const note = failure(clip, video.error);
    player.replaceWith(note);
    if (hasFocus) note.focus();
  }

  again.addEventListener("click", () => {
    video.currentTime = clip.start;
    video.play();
  });
  video.addEventListener("error", giveUp);
  video.addEventListener("loadedmetadata", () => video.videoWidth || giveUp()); // it would play the sound alone
  video.addEventListener("play", () => document.querySelectorAll("video").forEach((one) => one === video || one.pause()));
  stopAtTheEnd(video, clip);
  button.replaceWith(player);
  video.focus();
}

function card(clip, marked) {
  const picture = element("img", { src: clip.picture, alt: `Frames of ${clip.name}` });
  const button = element("button", { className: "play", title: "Play" }, picture);
  button.addEventListener("click", () => play(clip, button));
  const times = element("b", {}, `${clock(clip.start)} to ${clock(clip.end)}`);
  const own = Object.entries(clip.own).map(([column, text]) => element("li", { dir: "auto" }, `${column}: `, marked(text)));
  return element(
    "article",
    { className: "card" },
    element("header", {}, element("span", { className: "id" }, marked(clip.name)), times),
    button,
    element("p", { className: "caption", dir: "auto" }, clip.caption ? marked(clip.caption) : "(empty caption)"),
    clip.speech && element("p", { className: "speech", dir: "auto" }, element("q", {}, marked(clip.speech))),
    own.length && element("ul", { className: "own" }, ...own),
    clip.others.length && element("ul", {}, ...clip.others.map((text) => element("li", { dir: "auto" }, marked(text)))),
    clip.corrected.length && element("span", { className: "mark corrected" }, "corrected"),
    clip.match !== null && element("span", { className: "mark" }, `match ${clip.match.toFixed(3)}`),
  );
}

showPages(clips, textsOf, ORDERS, card);
