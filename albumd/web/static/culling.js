// The culling view. The current shot is shown beside the best other shot, and their zoom is synchronised.

import { submitOptimisticDecision, fetchHtml, isBusy } from "./page.js";
import { Viewer } from "./viewer.js";

const MIN_SWIPE_PX = 50;
// About one screen of the next burst's thumbnails and close-ups.
const MAX_PREFETCHED_IMAGES = 48;

const getById = (id) => document.getElementById(id);
const queryAll = (selector, root = document) => [...root.querySelectorAll(selector)];

const shots = queryAll(".pane").map((pane) => ({
  id: pane.dataset.id,
  pane,
  viewer: new Viewer(pane.querySelector("svg")),
  boxes: JSON.parse(pane.dataset.boxes),
}));
const personIds = queryAll("[data-person]").map((row) => row.dataset.person);
const getShotStatus = (shot) => getById(`status-${shot.id}`).dataset;
const getActionUrl = (shot, action) => shot.pane.dataset.actionUrl.replace("ACTION", action);
const sortShotsByRank = () => [...shots].sort((a, b) => getShotStatus(a).rank - getShotStatus(b).rank);

let currentShot = sortShotsByRank()[0];
let zoomedPersonIndex = -1;
// The shot whose view is copied to the others.
let referenceShot = currentShot;

function getBoxCentre([x, y, width, height]) {
  return { x: x + width / 2, y: y + height / 2 };
}

/** Copy the reference view to the other shots, aligned on the person nearest its centre to cancel camera movement. */
function synchroniseViews() {
  const view = referenceShot.viewer.view;
  const getDistance = (personId) => {
    const { x, y } = getBoxCentre(referenceShot.boxes[personId]);
    return Math.hypot(x - view.x, y - view.y);
  };
  const nearestPersonIds = Object.keys(referenceShot.boxes).sort((a, b) => getDistance(a) - getDistance(b));
  for (const shot of shots.filter((otherShot) => otherShot !== referenceShot)) {
    const personId = nearestPersonIds.find((id) => id in shot.boxes);
    const [source, target] = personId ? [referenceShot, shot].map(({ boxes }) => getBoxCentre(boxes[personId])) : [view, view];
    shot.viewer.view = { x: view.x + target.x - source.x, y: view.y + target.y - source.y, zoom: view.zoom };
  }
}

function loadImage(shot) {
  const image = shot?.pane.querySelector("[data-screen]");
  if (image && !image.hasAttribute("href")) image.setAttribute("href", image.dataset.screen);
}

/** Point every control that acts on one shot at `shot`, and label it by the choices in the burst. */
function updateControls(shot) {
  const { choice } = getShotStatus(shot);
  for (const id of ["pick", "reject"]) getById(id).setAttribute("aria-pressed", choice === id);
  for (const button of queryAll("[data-shot-action]")) button.dataset.post = getActionUrl(shot, button.dataset.shotAction);
  if (getById("best-take")) getById("best-take").pathname = `/photos/${shot.id}/best-take`;
  const remainingShots = shots.filter((otherShot) => otherShot !== shot);
  getById("ungroup").dataset.nextUrl = remainingShots.length > 1 ? `/photos/${remainingShots[0].id}/burst${location.search}` : getById("next-burst").href;
  if (choice === "reject") delete getById("keep").dataset.post;
  const isAdditionalPick = !choice && shots.some((otherShot) => getShotStatus(otherShot).choice === "pick");
  getById("keep").querySelector("span").textContent = choice === "reject" ? "Go on" : isAdditionalPick ? "Keep this too" : "Keep and go on";
}

function selectShot(shot) {
  currentShot = shot;
  const comparisonShot = sortShotsByRank().find((otherShot) => otherShot !== shot);
  for (const otherShot of shots) {
    otherShot.pane.hidden = otherShot !== shot && otherShot !== comparisonShot;
    otherShot.pane.classList.toggle("current", otherShot === shot);
  }
  for (const cell of queryAll("[data-shot]")) cell.classList.toggle("current", cell.dataset.shot === shot.id);
  const index = shots.indexOf(shot);
  [shot, comparisonShot, shots[index + 1], shots[index - 1]].forEach(loadImage);
  updateControls(shot);
  document.querySelector("th.current").scrollIntoView({ block: "nearest", inline: "nearest" });
}

function selectAdjacentShot(offset) {
  selectShot(shots.at((shots.indexOf(currentShot) + offset) % shots.length));
}

function zoomToPerson(personId) {
  zoomedPersonIndex = personIds.indexOf(personId);
  if (!(personId in currentShot.boxes)) return currentShot.viewer.zoomToFit();
  const { width, height } = currentShot.pane.querySelector("image");
  currentShot.viewer.zoomToBox(...currentShot.boxes[personId].map((fraction, index) => fraction * (index % 2 ? height : width).baseVal.value));
}

function toggleChoice(choice) {
  if (isBusy()) return;
  const [shot, status] = [currentShot, getShotStatus(currentShot)];
  const previousChoice = status.choice;
  status.choice = previousChoice === choice ? "" : choice;
  submitOptimisticDecision(getActionUrl(shot, "choose"), { choice: status.choice || null }, () => {
    status.choice = previousChoice;
    selectShot(currentShot);
  });
  selectShot(shot);
}

/** Show the corrections from the photo page's preview, which is exactly what a fix would write. */
async function showCorrectionPreview() {
  const panel = getById("corrected");
  if (!panel.dataset.source || !panel.hidden) return;
  const preview = await fetchHtml(panel.dataset.source);
  const figures = queryAll(".comparison", preview).map((comparison) => {
    const [figure, caption] = ["figure", "figcaption"].map((tag) => document.createElement(tag));
    comparison.querySelector("a[href*='/best-take']")?.remove();
    caption.textContent = comparison.querySelector("figcaption p").textContent;
    figure.append(comparison.querySelector(".after"), caption);
    return figure;
  });
  panel.replaceChildren(panel.firstElementChild, ...figures);
  panel.hidden = !figures.length;
  selectShot(currentShot); // the panel narrows the table, which can hide the current column
}

/** Prefetch the images of the next burst. */
async function prefetchNextBurst() {
  const page = await fetchHtml(getById("next-burst").href);
  const topShotIds = queryAll(".shot-status", page).filter((status) => status.dataset.rank <= 2).map((status) => status.closest("th").dataset.shot);
  const largeUrls = topShotIds.map((id) => page.querySelector(`.pane[data-id="${id}"] [data-screen]`).dataset.screen);
  const smallUrls = queryAll(".face-table img", page).slice(0, MAX_PREFETCHED_IMAGES).map((image) => image.getAttribute("src"));
  // Requests are sequential, so that they do not delay interactive requests.
  for (const src of [...largeUrls, ...smallUrls]) await Object.assign(new Image(), { src }).decode();
}

for (const shot of shots) {
  const canvas = shot.pane.querySelector("svg");
  canvas.addEventListener("viewchange", () => {
    referenceShot = shot;
    synchroniseViews();
  });
  let swipeStart = null;
  canvas.addEventListener("pointerdown", (event) => (swipeStart = event.isPrimary && shot.viewer.view.zoom === 1 ? event : null));
  canvas.addEventListener("pointerup", ({ clientX }) => {
    const swipePx = swipeStart ? swipeStart.clientX - clientX : 0;
    if (Math.abs(swipePx) > MIN_SWIPE_PX) selectAdjacentShot(Math.sign(swipePx));
  });
}

// Lay the two shots out in a row or a column, whichever shows them larger.
new ResizeObserver(([{ target, contentRect: bounds }]) => {
  const { width, height } = currentShot.pane.querySelector("image");
  target.classList.toggle("stacked", width.baseVal.value / height.baseVal.value > bounds.width / bounds.height);
}).observe(document.querySelector(".panes"));

const clickHandlers = {
  "previous-shot": () => selectAdjacentShot(-1),
  "next-shot": () => selectAdjacentShot(1),
  "zoom-in": () => currentShot.viewer.zoomIn(),
  "zoom-out": () => currentShot.viewer.zoomOut(),
  fit: () => currentShot.viewer.zoomToFit(),
  "next-face": () => zoomToPerson(personIds[zoomedPersonIndex + 1]),
  keep: (button) => button.dataset.post || isBusy() || getById("next-burst").click(),
  pick: () => toggleChoice("pick"),
  reject: () => toggleChoice("reject"),
};

document.addEventListener("click", ({ target, detail }) => {
  const [button, cell] = [target.closest("button"), target.closest("[data-shot]")];
  clickHandlers[button?.id]?.(button);
  if (cell) {
    selectShot(shots.find((shot) => shot.id === cell.dataset.shot));
    if (cell.matches("td") && button) zoomToPerson(cell.parentElement.dataset.person);
  }
  // Remove the focus after a pointer click, so that Enter keeps the shot instead of activating the button again.
  if (detail) button?.blur();
});

addEventListener("keydown", (event) => {
  const isKeep = event.key === "Enter" && event.target.matches("body, #message");
  // Ignore key repeat, which would record choices for shots that the user has not seen.
  if (event.repeat && (isKeep || ["p", "x"].includes(event.key.toLowerCase()))) event.stopImmediatePropagation();
  else if (isKeep) getById("keep").click();
}, { capture: true });

document.addEventListener("redrawn", () => {
  selectShot(currentShot);
  showCorrectionPreview().catch(() => {});
});

selectShot(currentShot);
// Errors are ignored here, because the photo page and the next burst's page report them.
await Promise.allSettled(queryAll(".pane:not([hidden]) [data-screen]").map((image) => Object.assign(new Image(), { src: image.dataset.screen }).decode()));
Promise.allSettled([showCorrectionPreview(), prefetchNextBurst()]);
