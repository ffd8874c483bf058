// Every page works without this. It keeps a page up to date, carries on a long search, and guards
// the buttons against slips.
"use strict";

const NOTICES = ["done", "key", "dropped"];
const firstAddress = location.href;

// Word of an edit is for now. It must not come up again with Back or a reload.
const address = new URL(firstAddress);
if (NOTICES.some((name) => address.searchParams.has(name))) {
  for (const name of NOTICES) address.searchParams.delete(name);
  history.replaceState(null, "", address);
}
addEventListener("pageshow", (event) => event.persisted && location.reload());

// The second click of two may land on the next page, where Pause has become Resume.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("form[method=post] button")) event.preventDefault();
});
document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

function isBeingRead(node) {
  if (!node.matches("section, main > :not(:has(section))")) return false;
  const selection = getSelection();
  const isSelected = !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(node);
  return isSelected || node.querySelector("details[open]") !== null;
}

// A link or a form is never changed into one that does something else.
function identity(node) {
  const names = ["id", "class", "data-key", "href", "action"];
  return [node.nodeName, ...names.map((name) => node.getAttribute?.(name))].join("\n");
}

// Changes the page in place, so that focus, scrolling and typing stay as they were.
function update(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (isBeingRead(old)) return void old.setAttribute("data-held", "");
  for (const name of old.getAttributeNames()) fresh.hasAttribute(name) || old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  let place = old.firstChild;
  const dropUntil = (end) => {
    while (place !== end) {
      const gone = place;
      place = gone.nextSibling;
      gone.remove();
    }
  };
  for (const child of [...fresh.childNodes]) {
    const wanted = identity(child);
    let match = place;
    while (match && identity(match) !== wanted) {
      match = child.nodeType === Node.ELEMENT_NODE ? match.nextSibling : null;
    }
    if (match) {
      dropUntil(match);
      place = match.nextSibling;
      update(match, child);
    } else {
      old.insertBefore(child, place);
    }
  }
  dropUntil(null);
}

async function refresh() {
  const response = await fetch(firstAddress, {
    headers: { Accept: "text/html" },
    signal: AbortSignal.timeout(10000),
  });
  if (response.redirected || [401, 404].includes(response.status)) return location.reload();
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of ["main", ".session"]) {
    update(document.querySelector(part), page.querySelector(part));
  }
  document.title = page.title;
  document.getElementById("held").hidden = !document.querySelector("[data-held]");
}

function rest(seconds) {
  return new Promise((resolve) => {
    document.onvisibilitychange = resolve;
    setTimeout(resolve, document.querySelector(".counting") ? 500 : seconds * 1000);
  });
}

async function keepFresh() {
  const stale = document.getElementById("stale");
  for (let seconds; (seconds = Number(document.querySelector("main").dataset.refresh)); ) {
    await rest(seconds);
    if (!document.hidden) stale.hidden = await refresh().then(() => true, () => false);
  }
}

if (document.querySelector(".searching")) location.replace(document.querySelector("[rel=next]").href);
keepFresh();
