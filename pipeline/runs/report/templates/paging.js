// Only one page of cards exists at a time, so thousands of clips cost no more than a few.
// Users' text goes in as text nodes, never as HTML.

const PAGE_SIZE = 24;
const collator = new Intl.Collator("en", { numeric: true });
const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

// `textsOf` gives the texts of a clip that are searched. `card` draws one, with a function that marks a text's hits.
function showPages(clips, textsOf, orders, card) {
  let found = null;
  let page = 0;

  function cardAt(place) {
    const clip = found.clips[place];
    const drawn = card(clip, (text) => markHits(text, place < found.wholeCount ? found.whole : found.parts));
    const isFirstPart = place > 0 && place === found.wholeCount;
    return isFirstPart ? [element("h3", { className: "divider" }, "Found within longer words"), drawn] : [drawn];
  }

  function show(wanted) {
    const count = found.clips.length;
    const pages = Math.max(1, Math.ceil(count / PAGE_SIZE));
    page = Math.min(wanted, pages - 1);
    const first = page * PAGE_SIZE;
    const places = Array.from({ length: Math.min(PAGE_SIZE, count - first) }, (_, at) => first + at);
    byId("cards").replaceChildren(...places.flatMap(cardAt));
    byId("count").textContent = `${count.toLocaleString("en")} of ${clips.length.toLocaleString("en")} clips`;
    const hasBothKinds = 0 < found.wholeCount && found.wholeCount < count;
    byId("whole").textContent = hasBothKinds ? `${found.wholeCount.toLocaleString("en")} with whole words` : "";
    byId("page").textContent = `${page + 1} / ${pages}`;
    byId("previous").disabled = page === 0;
    byId("next").disabled = page === pages - 1;
  }

  function find() {
    found = search(byId("search").value, clips, textsOf, orders[byId("order").value]);
  }

  function go(wanted) {
    show(wanted);
    if (byId("gallery").getBoundingClientRect().top < 0) byId("gallery").scrollIntoView();
    history.replaceState({ query: byId("search").value, order: byId("order").value, page }, "");
  }

  function findAgain() {
    find();
    go(0);
  }

  byId("search").addEventListener("input", findAgain);
  byId("order").addEventListener("change", findAgain);
  byId("previous").addEventListener("click", () => go(page - 1));
  byId("next").addEventListener("click", () => go(page + 1));

  // After Back or a reload. The browser would restore the controls too late for the cards, so it is told not to.
  const before = history.state;
  if (before) {
    byId("search").value = before.query;
    for (const option of byId("order").options) option.selected = option.value === before.order;
  }
  find();
  show(before?.page ?? 0);
}
