
const refreshMilliseconds = 1000;
const timeoutMilliseconds = 15000;
const doubleClickMilliseconds = 700;
const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const $ = (selector) => document.querySelector(selector);

class APIError extends Error {}

// fetchText returns a response's text. It throws an APIError for an error from the daemon, and anything else for no response.
async function fetchText(url, options = { signal: AbortSignal.timeout(timeoutMilliseconds) }) {
  const response = await fetch(url, options);
  if (response.ok) return response.text();
  const { error } = await response.json(); // a proxy's error page throws here
  throw Object.assign(new APIError(error), { status: response.status });
}

function showError(error) {
  const refused = error instanceof APIError;
  $("#unreachable").hidden = !error || refused;
  $("#signed-out").hidden = error?.status !== 401;
  $("#broken").hidden = !refused || error.status === 401;
  if (refused) $("#broken").textContent = `This page cannot be updated: ${error.message}`;
  document.body.classList.toggle("stale", Boolean(error));
}

async function refreshPage() {
  const version = $("#evidence")?.dataset.version;
  const url = new URL(location);
  if (version) url.searchParams.set("have", version);
  const text = await fetchText(url);
  const page = new DOMParser().parseFromString(text, "text/html");
  patch($("#live"), page.getElementById("live"));
  document.title = page.title;
}

// refreshLog follows the log's end, unless the reader has scrolled away from it or is selecting.
async function refreshLog() {
  const { open, dataset: { url } } = $("#log");
  if (!open) return;
  const text = (await fetchText(url)).replace(/\x1b\[[\d;]*[A-Za-z]/g, "");
  if (url !== $("#log").dataset.url) return;
  $("#log-empty").hidden = text.trim() !== "";
  const view = $("#log pre");
  const shown = view.firstChild;
  const selecting = !getSelection().isCollapsed && view.contains(getSelection().anchorNode);
  const following = !selecting && view.scrollHeight - view.scrollTop - view.clientHeight < 20;
  if (text.startsWith(shown.data)) shown.appendData(text.slice(shown.length));
  else if (following) shown.data = text;
  if (following) view.scrollTop = view.scrollHeight;
}

// Refreshes run one at a time, so that an older page never overwrites a newer one.
let lastRefresh = Promise.resolve();
function refresh() {
  lastRefresh = lastRefresh.then(refreshPage).then(refreshLog).then(() => showError(), showError);
  return lastRefresh;
}

function openLog(link) {
  $("#log-title").textContent = link.title;
  $("#log pre").replaceChildren("");
  $("#log-empty").hidden = true;
  $("#log").dataset.url = link.href;
  $("#log").showModal();
  refresh();
}

function confirmed({ confirm: question, consequence, action }) {
  const dialog = $("#confirm");
  $("#confirm-title").textContent = question;
  $("#confirm p").textContent = consequence;
  $("#confirm [value=yes]").textContent = action;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true }));
}

async function changeState(button) {
  const { post, confirm, busy } = button.dataset;
  if (busy !== undefined || (confirm && !(await confirmed(button.dataset)))) return;
  button.dataset.busy = "";
  const settled = sleep(doubleClickMilliseconds); // or the second click would land on the opposite action
  try {
    await fetchText(post, { method: "POST" }); // with no time limit, as it waits for the server to stop
  } catch (error) {
    $("#refused").textContent = `${button.textContent} failed: ${error instanceof APIError ? error.message : "the daemon does not answer"}`;
    $("#refused").hidden = false;
  }
  await settled;
  delete button.dataset.busy;
  refresh();
}

document.addEventListener("click", (event) => {
  $("#refused").hidden = true;
  const button = event.target.closest("[data-post]");
  const link = event.target.closest("#trials a");
  if (button) {
    if (event.detail < 2) changeState(button);
  } else if (link && !event.ctrlKey && !event.metaKey && !event.shiftKey) {
    event.preventDefault();
    openLog(link);
  }
});

(async () => {
  while ($("#live")) {
    await sleep(refreshMilliseconds);
    if (!document.hidden) await refresh();
  }
})();
