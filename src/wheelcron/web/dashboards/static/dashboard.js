// Every page works without this. It keeps a page up to date, carries on a long search, and confirms
// edits to a whole tenant.
"use strict";

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

function isInUse() {
  const reading = "main details[open], main :focus-visible, main form:active, main a:active";
  return !getSelection().isCollapsed || document.querySelector(reading) !== null;
}

async function refresh() {
  const response = await fetch(location.href, {
    headers: { Accept: "text/html" },
    signal: AbortSignal.timeout(10000),
  });
  if (response.redirected || [401, 404].includes(response.status)) return location.reload();
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (isInUse()) return;
  document.querySelector("main").replaceWith(page.querySelector("main"));
  document.title = page.title;
}

async function keepFresh() {
  const stale = document.getElementById("stale");
  for (let seconds; (seconds = Number(document.querySelector("main").dataset.refresh)); ) {
    const wait = document.querySelector(".counting") ? 500 : seconds * 1000;
    await new Promise((resolve) => setTimeout(resolve, wait));
    if (document.hidden) continue;
    stale.hidden = await refresh().then(() => true, () => false);
  }
}

if (document.querySelector(".searching")) location.replace(document.querySelector("[rel=next]").href);
keepFresh();
