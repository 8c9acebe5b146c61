// The photo page: the viewer, the correction preview and the toolbar.

import { flipSliders, initialiseSlider } from "./compare.js";
import { enqueueDecision, fetchHtml, formatNumber, replaceFragments, fetchResponse } from "./page.js";
import { Viewer } from "./viewer.js";

const getById = (id) => document.getElementById(id);

const canvas = getById("canvas");
const viewer = canvas && new Viewer(canvas, (click) => viewer.isPointing && enqueueDecision(canvas.dataset.click, click));

let latestRequestId = 0;

/** Load the preview. It contains the Accept button, so it is inserted only after its images have loaded. */
async function showPreview() {
  const previewUrl = getById("correction").dataset.preview;
  const requestId = ++latestRequestId;
  if (!previewUrl) return;
  try {
    const preview = await fetchHtml(previewUrl);
    await Promise.all([...preview.querySelectorAll(".compare img")].map((image) => preloadImage(image.getAttribute("src"))));
    if (requestId !== latestRequestId) return;
    replaceFragments(preview);
    updateMarkVisibility();
    document.querySelectorAll(".compare").forEach(initialiseSlider);
  } catch (error) {
    if (requestId !== latestRequestId) return;
    Object.assign(getById("preparing"), { className: "panel note", textContent: error.message });
  }
}

/** Fetch an image into the browser cache. Unlike an image element, this throws with the server's error message. */
async function preloadImage(url) {
  await (await fetchResponse(url)).blob();
}

function showViewerError(error) {
  Object.assign(getById("viewer-error"), { textContent: error.message, hidden: false });
}

const isPressed = (id) => getById(id)?.getAttribute("aria-pressed") === "true";

function updateMarkVisibility() {
  getById("marks")?.toggleAttribute("hidden", !isPressed("show-marks"));
}

function setPointing(isEnabled) {
  getById("point").setAttribute("aria-pressed", isEnabled);
  getById("hint").hidden = !isEnabled;
  viewer.isPointing = isEnabled;
}

const clickHandlers = {
  "zoom-in": () => viewer.zoomIn(),
  "zoom-out": () => viewer.zoomOut(),
  fit: () => viewer.zoomToFit(),
  point: () => setPointing(!isPressed("point")),
  flip: flipSliders,
  "show-marks": (button) => {
    button.setAttribute("aria-pressed", !isPressed("show-marks"));
    updateMarkVisibility();
  },
};

document.addEventListener("click", ({ target }) => {
  const control = target.closest("button, a");
  if (control?.dataset.box && viewer) {
    viewer.zoomToBox(...JSON.parse(control.dataset.box));
    const behavior = matchMedia("(prefers-reduced-motion: reduce)").matches ? "instant" : "smooth";
    canvas.scrollIntoView({ block: "end", behavior });
  }
  clickHandlers[control?.id]?.(control);
});

// The viewer is not redrawn, so that it keeps its zoom for a click on the other eye.
document.addEventListener("redrawn", () => {
  updateMarkVisibility();
  showPreview();
  showRemainingCount().catch(() => {});
});

// In pointing mode, Escape exits that mode instead of the page.
addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || !viewer?.isPointing) return;
  event.stopImmediatePropagation();
  setPointing(false);
}, { capture: true });

async function showRemainingCount() {
  const count = await (await fetchResponse(`/count${location.search}`)).json();
  getById("remaining-count").textContent = count ? formatNumber(count) : "";
}

/** Prefetch the image and the preview of the next photo. */
async function prefetchNextPhoto() {
  const nextUrl = getById("next")?.href;
  if (!nextUrl) return;
  const page = await fetchHtml(nextUrl);
  const imageUrl = page.querySelector("#canvas image")?.getAttribute("href");
  const previewUrl = page.getElementById("correction").dataset.preview;
  if (imageUrl) new Image().src = imageUrl;
  if (previewUrl) await fetchHtml(previewUrl);
}

const frame = document.querySelector(".frame[aria-current]")?.parentElement;
frame?.parentElement.scrollTo(frame.offsetLeft - (frame.parentElement.clientWidth - frame.clientWidth) / 2, 0);

if (canvas) preloadImage(canvas.querySelector("image").getAttribute("href")).catch(showViewerError);
await showPreview();
// Errors are ignored here, because the next photo's page reports them.
Promise.allSettled([showRemainingCount(), prefetchNextPhoto()]);
