// Shared by every page: requests, decisions, Take back, the status message and keyboard shortcuts.
//
// A control with data-post sends data-body to that URL, and then navigates to data-next-url if it has one. Otherwise
// each element that has an id and data-redraw is replaced with the server's current version.

const MAX_STORED_DECISIONS = 100;
// Input is ignored for this long after a decision, so that a double tap does not activate a newly shown control.
const COOLDOWN_MILLISECONDS = 500;

export const formatNumber = new Intl.NumberFormat("en").format;

const getById = (id) => document.getElementById(id);

let queueTail = Promise.resolve();
let pendingTaskCount = 0;
let busyCount = 0;

/** A request error whose message is shown to the user. */
class RequestError extends Error {}
/** A request that the server received and rejected (status 404 or 409). */
class RequestRejectedError extends RequestError {}

/** Fetch `url`. Throws RequestError on a network error or an error status. */
export async function fetchResponse(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new RequestError("albumd is not responding. Is it still running?");
  });
  if (response.ok) return response;
  const isText = response.headers.get("Content-Type")?.startsWith("text/plain");
  const message = isText ? await response.text() : `albumd sent an unexpected response (HTTP ${response.status}).`;
  throw new ([404, 409].includes(response.status) ? RequestRejectedError : RequestError)(message);
}

/** Fetch `url` and parse it as an HTML document. */
export async function fetchHtml(url) {
  return new DOMParser().parseFromString(await (await fetchResponse(url)).text(), "text/html");
}

async function postJson(url, body) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  return (await fetchResponse(url, options)).json();
}

/**
 * Replace each data-redraw element with its version in the document `source`, keeping its scroll position and the focus.
 * The page is reloaded instead if the data-version of its main element differs, as after a photo was rotated.
 */
export function replaceFragments(source) {
  const version = source.querySelector("main")?.dataset.version;
  if (version && version !== document.querySelector("main").dataset.version) return replacePage(location.href);
  for (const fragment of source.querySelectorAll("[data-redraw]")) {
    const oldFragment = getById(fragment.id);
    if (!oldFragment || oldFragment.isEqualNode(fragment)) continue;
    const { scrollTop, scrollLeft } = oldFragment;
    const focusedElement = oldFragment.contains(document.activeElement) && document.activeElement;
    oldFragment.replaceWith(fragment);
    fragment.scrollTo(scrollLeft, scrollTop);
    if (focusedElement) restoreFocus(fragment, focusedElement);
  }
}

/** Focus the counterpart of `oldElement` in `fragment`, or else its nearest ancestor that still exists. */
function restoreFocus(fragment, oldElement) {
  const describeControl = (control) => [control.id, control.href, control.dataset.post, control.dataset.body, control.dataset.box].join();
  const counterpart = [...fragment.querySelectorAll("a, button:enabled")].find((control) => describeControl(control) === describeControl(oldElement));
  const target = counterpart ?? getById(oldElement.closest("[id]").id) ?? fragment;
  if (target.tabIndex < 0) target.tabIndex = -1;
  target.focus({ preventScroll: true });
}

/** Render the server's state after `queuedTask`. Skipped if a later task is queued, since that task redraws. */
async function redrawPage(queuedTask) {
  if (queuedTask !== queueTail) return;
  const page = await fetchHtml(location.href);
  if (queuedTask !== queueTail) return;
  replaceFragments(page);
  document.dispatchEvent(new Event("redrawn"));
}

/** Whether a decision is in progress or in its cooldown. */
export const isBusy = () => busyCount > 0;

function changeBusyCount(difference) {
  busyCount += difference;
  document.body.classList.toggle("busy", isBusy());
}

const releaseAfterCooldown = () => setTimeout(changeBusyCount, COOLDOWN_MILLISECONDS, -1);

/** Run `task` after all queued tasks. It resolves to `{ message, hasFailed, nextUrl }`. */
function enqueueTask(task) {
  pendingTaskCount++;
  queueTail = queueTail.then(task).catch((error) => ({ message: error.message, hasFailed: true })).finally(() => pendingTaskCount--);
  return queueTail;
}

function navigateTo(url, message) {
  sessionStorage.message = message;
  location.assign(url);
}

/** Load `url` in place of this page and keep the message. */
function replacePage(url) {
  changeBusyCount(1);
  sessionStorage.message = getById("message").textContent;
  location.replace(url);
}

/** Call `replacePage`, unless the page is busy, since that would abort a decision. */
export function replacePageIfIdle(url) {
  if (!isBusy()) replacePage(url);
}

/** Queue `task` and show its outcome. The page is busy until the cooldown ends. */
async function runTask(task) {
  changeBusyCount(1);
  const hadKeyboardFocus = document.activeElement.matches(":focus-visible");
  const queuedTask = enqueueTask(task);
  const outcome = await queuedTask;
  if (outcome.nextUrl) return navigateTo(outcome.nextUrl, outcome.message);
  showMessage(outcome.message, outcome.hasFailed);
  // Redraw after a rejection too, because its usual cause is a stale page.
  await redrawPage(queuedTask).catch(() => {});
  // The control may now be removed, hidden or disabled.
  const isFocusLost = document.activeElement.matches("body, :disabled") || !document.activeElement.checkVisibility();
  if (hadKeyboardFocus && isFocusLost) getById("message").focus();
  releaseAfterCooldown();
}

/** Call `runTask`, unless the page is busy. */
function runExclusiveTask(task) {
  if (!isBusy()) return runTask(task);
}

/** POST a decision, then navigate to `nextUrl` if it is given and the decision succeeded. Ignored while busy. */
export function submitDecision(url, body = {}, nextUrl = null) {
  return runExclusiveTask(async () => {
    const { message, hasFailed } = await postDecision(url, body);
    return { message, hasFailed, nextUrl: !hasFailed && nextUrl };
  });
}

/** POST a decision after those in progress. It suits input on a target that no redraw moves, such as a pupil. */
export function enqueueDecision(url, body) {
  return runTask(() => postDecision(url, body));
}

/** Queue a decision that the page already shows, without making the page busy. Calls `revertChange` if it fails. */
export async function submitOptimisticDecision(url, body, revertChange) {
  const queuedTask = enqueueTask(() => postDecision(url, body));
  const { message, hasFailed } = await queuedTask;
  if (hasFailed) revertChange();
  showMessage(message, hasFailed);
  await redrawPage(queuedTask).catch(() => {});
}

async function postDecision(url, body) {
  const { message, failed: hasFailed, take_back: takeBack } = await postJson(url, body);
  if (takeBack) storeDecisions([...loadDecisions(), { ...takeBack, page: location.href }]);
  return { message, hasFailed };
}

function takeBackDecision() {
  return runExclusiveTask(async () => {
    const lastDecision = loadDecisions().at(-1);
    if (!lastDecision) return { message: "There is nothing to take back." };
    const popDecision = () => storeDecisions(loadDecisions().slice(0, -1));
    // After a network error the decision stays stored, so that a retry applies to the same photo.
    const { message } = await postJson(lastDecision.url, lastDecision.body).catch((error) => {
      if (error instanceof RequestRejectedError) popDecision();
      throw error;
    });
    popDecision();
    return { message, nextUrl: lastDecision.page === location.href ? null : lastDecision.page };
  });
}

const loadDecisions = () => JSON.parse(sessionStorage.takeBacks ?? "[]");

function storeDecisions(decisions) {
  sessionStorage.takeBacks = JSON.stringify(decisions.slice(-MAX_STORED_DECISIONS));
}

function showMessage(message, hasFailed = false) {
  const lastDecision = loadDecisions().at(-1);
  getById("message").textContent = message;
  getById("message").classList.toggle("expanded", hasFailed);
  getById("take-back").hidden = !lastDecision;
  getById("take-back").querySelector("bdi").textContent = lastDecision?.name ?? "";
  getById("last-action").hidden = !(message || lastDecision);
}

// A shortcut clicks the first control that lists it in data-keys, so every shortcut has a labelled control.
addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("select, input:not([type=range])");
  const isSliding = event.target.matches("input[type=range]") && event.key.startsWith("Arrow");
  if (isTyping || isSliding || event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  const key = event.key.toLowerCase();
  const control = [...document.querySelectorAll("[data-keys]")].find((element) => element.dataset.keys.split(" ").includes(key));
  // Ignore key repeat, which would record decisions for photos that the user has not seen.
  if (!control || (event.repeat && control.matches("[data-post], #take-back"))) return;
  event.preventDefault();
  control.click();
});

// A page restored from the back/forward cache may be stale.
addEventListener("pageshow", (event) => event.persisted && location.reload());

// Defer navigation until the queue is empty, or queued decisions and the Take back token would be lost.
document.addEventListener("click", async (event) => {
  const link = event.target.closest("a[href]");
  if (!link || !pendingTaskCount) return;
  event.preventDefault();
  const { message, hasFailed, nextUrl } = await queueTail;
  if (!hasFailed && !nextUrl) navigateTo(link.href, message);
});

document.addEventListener("click", ({ target }) => {
  const { post: url, body, nextUrl } = target.closest("[data-post]:not([aria-disabled])")?.dataset ?? {};
  if (url) submitDecision(url, JSON.parse(body ?? "{}"), nextUrl);
  if (target.closest("#take-back")) takeBackDecision();
  if (target.closest("#message")) getById("message").classList.toggle("expanded");
  if (target.closest("#show-keys")) getById("keys").showModal();
});

showMessage(sessionStorage.message ?? "");
if (sessionStorage.message) {
  changeBusyCount(1);
  releaseAfterCooldown();
}
sessionStorage.removeItem("message");
