// Only one page of cards exists at a time, so thousands of clips cost no more than a few.
// Users' text goes in as text nodes, never as HTML.
"use strict";

const PAGE_SIZE = 24;
const collator = new Intl.Collator("en", { numeric: true });
const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

// `find` gives the clips to show, in order, and `card` draws one.
function showPages(total, find, card) {
  let found = [];
  let page = 0;

  function show(wanted) {
    const pages = Math.max(1, Math.ceil(found.length / PAGE_SIZE));
    page = wanted;
    byId("cards").replaceChildren(...found.slice(page * PAGE_SIZE, (page + 1) * PAGE_SIZE).map(card));
    byId("count").textContent = `${found.length.toLocaleString("en")} of ${total.toLocaleString("en")} clips`;
    byId("page").textContent = `${page + 1} / ${pages}`;
    byId("previous").disabled = page === 0;
    byId("next").disabled = page === pages - 1;
  }

  function search() {
    found = find();
    show(0);
  }

  function turn(pages) {
    show(page + pages);
    byId("gallery").scrollIntoView();
  }

  byId("search").addEventListener("input", search);
  byId("order").addEventListener("change", search);
  byId("previous").addEventListener("click", () => turn(-1));
  byId("next").addEventListener("click", () => turn(1));
  search();
}
