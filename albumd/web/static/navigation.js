// The header and the tabs: indexing progress, list counts, and the arrows that show that the tabs scroll.

import { fetchResponse, formatNumber } from "./page.js";

const tabs = document.querySelector(".tabs");
const currentTab = tabs.querySelector("[aria-current]");

// Loading the content model takes about as long as typing a query. If this request fails, the query loads it.
const warmUpSearch = () => fetch("/search/warm-up").catch(() => {});
document.querySelector("#search [name=q]").addEventListener("input", warmUpSearch, { once: true });

function updateScrollArrows() {
  tabs.classList.toggle("overflows-left", tabs.scrollLeft > 1);
  tabs.classList.toggle("overflows-right", tabs.scrollLeft < tabs.scrollWidth - tabs.clientWidth - 1);
}

/** Scroll the current tab to the centre. On a phone the tabs overflow, and they shift when their counts load. */
function centreCurrentTab() {
  if (currentTab) tabs.scrollLeft = currentTab.offsetLeft - (tabs.clientWidth - currentTab.clientWidth) / 2;
  updateScrollArrows();
}

export function showProgress(text, { photo_count: photoCount = 0, queued_count: queuedCount = 0 } = {}) {
  const label = document.querySelector("#progress span");
  if (label.textContent !== text) label.textContent = text;
  Object.assign(document.querySelector("#progress progress"), { hidden: !queuedCount, max: photoCount, value: photoCount - queuedCount });
}

let hasCounts = false;

export function showSummary(summary) {
  const { photo_count: photoCount, queued_count: queuedCount, counts } = summary;
  const totalLabel = `${formatNumber(photoCount)} ${photoCount === 1 ? "photo" : "photos"}`;
  showProgress(queuedCount ? `Indexing: ${formatNumber(photoCount - queuedCount)} of ${totalLabel}` : photoCount ? totalLabel : "", summary);
  for (const tag of document.querySelectorAll("[data-count]")) {
    tag.textContent = counts[tag.dataset.count] ? formatNumber(counts[tag.dataset.count]) : "";
  }
  if (!hasCounts) centreCurrentTab();
  hasCounts = true;
}

tabs.addEventListener("scroll", updateScrollArrows);
addEventListener("resize", updateScrollArrows);
centreCurrentTab();
// A list page polls the summary for its own filters.
if (!document.getElementById("lists")) {
  fetchResponse("/summary").then((response) => response.json()).then(showSummary, (error) => showProgress(error.message));
}
