// The best take page. A chosen face is shown immediately from its swap preview. Only the full result can be accepted.

import { submitDecision, fetchResponse, isBusy } from "./page.js";
import { Viewer } from "./viewer.js";

const { baseUrl, chooseUrl } = document.querySelector(".best-take").dataset;
const getById = (id) => document.getElementById(id);
const queryAll = (selector, root = document) => [...root.querySelectorAll(selector)];
const formatSentence = (description) => `${description[0].toUpperCase()}${description.slice(1)}.`;

const people = queryAll(".person").map((button, index) => {
  const [x, y, w, h] = JSON.parse(button.dataset.box);
  return {
    button,
    panel: queryAll(".person-panel")[index],
    headRegion: JSON.parse(button.dataset.headRegion),
    centre: { x: x + w / 2, y: y + h / 2 },
    containsPoint: ([pointX, pointY]) => pointX >= x && pointX <= x + w && pointY >= y && pointY <= y + h,
  };
});
const viewers = queryAll(".image-pair svg").map((canvas) => {
  const viewer = new Viewer(canvas, ({ x, y }) => {
    const person = people.find(({ containsPoint }) => containsPoint([x, y]));
    if (person && person !== selectedPerson) selectPerson(person);
  });
  canvas.addEventListener("viewchange", () => viewers.forEach((otherViewer) => (otherViewer.view = viewer.view)));
  return viewer;
});
const resultViewer = viewers.at(-1);
const swapPreviews = new Map();
let selectedPerson = null;
let latestRequestId = 0;

/** Fetch the outcome of the preview job at `path`, and preload its image unless it was refused. */
async function fetchOutcome(path, query = {}) {
  const buildUrl = (extraQuery) => `${baseUrl}/${path}?${new URLSearchParams({ ...query, ...extraQuery })}`;
  const outcome = await (await fetchResponse(buildUrl())).json();
  if (outcome.refusal) return outcome;
  const imageUrl = buildUrl({ v: outcome.version });
  await (await fetchResponse(imageUrl)).blob();
  return { ...outcome, imageUrl };
}

function getSwapPreview(person, tile) {
  if (!swapPreviews.has(tile)) {
    const swapPreview = fetchOutcome("trial", { ...person.centre, face: tile.dataset.face }).catch((error) => {
      swapPreviews.delete(tile);
      return { refusal: error.message.replace(/\.$/, "") };
    });
    swapPreview.then(({ refusal }) => {
      tile.setAttribute("aria-disabled", Boolean(refusal));
      tile.querySelector(".reason").textContent = refusal ? formatSentence(refusal) : "";
    });
    swapPreviews.set(tile, swapPreview);
  }
  return swapPreviews.get(tile);
}

async function selectPerson(person) {
  selectedPerson = person;
  for (const candidate of people) {
    candidate.button.setAttribute("aria-pressed", candidate === person);
    candidate.panel.hidden = candidate !== person;
  }
  getById("summary").hidden = Boolean(person);
  if (person) resultViewer.zoomToBox(...person.headRegion, 1);
  else resultViewer.zoomToFit();
  // Requests are sequential, so that a tap waits for at most one other preview.
  for (const tile of person ? queryAll(".face:has(.reason)", person.panel) : []) {
    if (selectedPerson === person) await getSwapPreview(person, tile);
  }
}

function markSelectedFace(person, face) {
  for (const tile of queryAll(".face", person.panel)) tile.setAttribute("aria-pressed", tile.dataset.face === String(face));
}

async function swapFace(person, tile) {
  const { face } = tile.dataset;
  const swapPreview = face === "own" ? null : await getSwapPreview(person, tile);
  if (swapPreview?.refusal || isBusy()) return;
  invalidateResult();
  markSelectedFace(person, face);
  if (swapPreview) {
    const image = document.createElementNS("http://www.w3.org/2000/svg", "image");
    ["x", "y", "width", "height"].forEach((name, index) => image.setAttribute(name, person.headRegion[index]));
    image.setAttribute("href", swapPreview.imageUrl);
    getById("swap-previews").append(image);
  }
  await submitDecision(chooseUrl, { ...person.centre, face: swapPreview ? Number(face) : face });
}

/** Disable the Keep button until the next result is shown. Returns the new request id. */
function invalidateResult() {
  getById("keep").disabled = true;
  getById("state").textContent = "Rendering the best take…";
  return ++latestRequestId;
}

async function loadResult() {
  const requestId = invalidateResult();
  const result = await fetchOutcome("result").catch((error) => ({ errorMessage: error.message }));
  if (requestId !== latestRequestId) return;
  if (result.errorMessage) return void (getById("state").textContent = result.errorMessage);

  const image = getById("result");
  if (image.getAttribute("href") !== result.imageUrl) {
    image.setAttribute("href", result.imageUrl);
    await new Promise((resolve) => image.addEventListener("load", resolve, { once: true }));
    if (requestId !== latestRequestId) return;
  }
  getById("swap-previews").replaceChildren();
  getById("change-list")?.replaceChildren();
  for (const person of people) {
    const regions = result.regions.filter(({ centre }) => person.containsPoint(centre));
    const description = [...new Set(regions.map((region) => formatSentence(region.description)))].join(" ");
    const replacedRegion = regions.find((region) => region.is_replaced);
    markSelectedFace(person, replacedRegion ? replacedRegion.face_id : "own");
    person.button.classList.toggle("replaced", Boolean(replacedRegion));
    person.panel.querySelector(".description").textContent = description;
    if (description) getById("change-list").append(Object.assign(document.createElement("li"), { textContent: `${person.button.title}: ${description}` }));
  }
  const unchangedLabel = result.has_corrections ? "Best take, as in its copy" : "Nothing is changed";
  getById("state").textContent = result.is_new && result.has_corrections ? "Best take" : unchangedLabel;
  getById("keep").querySelector("span").textContent = result.is_new && !result.has_corrections ? "Remove the copy" : "Keep this best take";
  getById("keep").dataset.body = JSON.stringify({ preview_id: result.plan_id });
  getById("keep").disabled = !result.is_new;
}

for (const person of people) {
  person.button.addEventListener("click", () => selectPerson(selectedPerson === person ? null : person));
  for (const tile of queryAll(".face", person.panel)) tile.addEventListener("click", () => swapFace(person, tile));
}
getById("zoom-in")?.addEventListener("click", resultViewer.zoomIn);
getById("zoom-out")?.addEventListener("click", resultViewer.zoomOut);
getById("actual-size")?.addEventListener("click", resultViewer.zoomToActualSize);
getById("fit")?.addEventListener("click", () => selectPerson(null));
getById("next-person")?.addEventListener("click", () => selectPerson(people[people.indexOf(selectedPerson) + 1] ?? null));
getById("previous-person")?.addEventListener("click", () => selectPerson(selectedPerson ? (people[people.indexOf(selectedPerson) - 1] ?? null) : people.at(-1)));
document.addEventListener("redrawn", loadResult);
loadResult();
