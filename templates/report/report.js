// The index's search, and small aids on an op's page. Every page is complete without them.
"use strict";

const LAST_SEARCH = "nuvecgen-search";

// A browser may refuse storage and history to a page from file://, and searching works without.
function ifAllowed(action) {
  try {
    return action();
  } catch {
    return null;
  }
}

const queryOf = (text) => (text ? `?${new URLSearchParams({ q: text })}` : "");

function setUpSearch(form) {
  const input = form.elements.q;
  const rows = [...document.querySelectorAll(".ops li")];
  const words = new Map(
    rows.map((row) => [row, `${row.textContent} ${row.dataset.words}`.toLowerCase()]),
  );
  const shown = () => rows.filter((row) => !row.hidden);
  const link = (row) => row?.querySelector("a");

  function filter() {
    const terms = input.value.toLowerCase().split(/\s+/).filter(Boolean);
    for (const row of rows) {
      row.hidden = !terms.every((term) => words.get(row).includes(term));
    }
    for (const group of document.querySelectorAll(".group")) {
      group.hidden = !group.querySelector("li:not([hidden])");
    }
    const count = shown().length;
    const found = count ? `${count} of ${rows.length}` : "No op matches";
    form.querySelector("output").textContent = terms.length ? found : "";
    const address = location.pathname + queryOf(input.value) + location.hash;
    ifAllowed(() => history.replaceState(null, "", address));
    ifAllowed(() => sessionStorage.setItem(LAST_SEARCH, input.value));
  }

  function openBest(event) {
    event.preventDefault();
    const query = input.value.trim().toLowerCase();
    const name = (row) => row.dataset.name.toLowerCase();
    const best =
      shown().find((row) => name(row) === query) ??
      shown().find((row) => name(row).includes(query)) ??
      shown()[0];
    link(best)?.click();
  }

  function move(event) {
    const stops = [input, ...shown().map(link)];
    const at = stops.indexOf(document.activeElement);
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "/" && at !== 0) {
      event.preventDefault();
      input.select();
      input.focus();
    } else if (step && at >= 0) {
      event.preventDefault();
      stops[at + step]?.focus();
    }
  }

  form.hidden = false;
  form.addEventListener("submit", openBest);
  input.addEventListener("input", filter);
  document.addEventListener("keydown", move);
  window.addEventListener("pageshow", () => {
    input.value ||= new URLSearchParams(location.search).get("q") ?? "";
    filter();
  });
}

function setUpOp() {
  const home = document.querySelector("a.home");
  home.href += queryOf(ifAllowed(() => sessionStorage.getItem(LAST_SEARCH)));

  function reveal(hash) {
    const target = document.getElementById(decodeURIComponent(hash.slice(1)));
    target?.closest("details")?.setAttribute("open", "");
  }
  document.addEventListener("click", (event) => reveal(event.target.closest("a")?.hash ?? ""));
  reveal(location.hash);

  // Many systems hide a scroll bar until it moves.
  const hints = new ResizeObserver((entries) => {
    for (const { target } of entries) {
      const overflows = target.scrollWidth > target.clientWidth + 1;
      target.parentElement.classList.toggle("overflows", overflows);
      if (overflows) target.tabIndex = 0;
    }
  });
  for (const box of document.querySelectorAll(".scroll, .code")) hints.observe(box);
}

const search = document.querySelector("form.search");
if (search) setUpSearch(search);
else setUpOp();
