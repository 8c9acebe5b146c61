// The list pages: filters, infinite scrolling, and polling for cards, counts and indexing progress.

import { showProgress, showSummary } from "./navigation.js";
import { fetchHtml, replacePageIfIdle, replaceFragments, fetchResponse } from "./page.js";

const BUSY_POLL_MILLISECONDS = 1500;
const IDLE_POLL_MILLISECONDS = 4000;
const MIN_DELAY_TO_REFRESH_RATIO = 10;
// The card ids must fit in a URL.
const MAX_CARDS_PER_REQUEST = 200;

const getById = (id) => document.getElementById(id);
const { listUrl, rangeQuery } = getById("lists").dataset;
const filterForm = getById("filters");
const listCards = () => [...document.querySelectorAll(".cards > [data-id]")];

getById("show-filters")?.addEventListener("click", ({ currentTarget: button }) => {
  button.setAttribute("aria-expanded", button.getAttribute("aria-expanded") !== "true");
});

// Keyboard input fires `change` on every key, so the form is then submitted only by Enter or a button.
let isKeyboardInput = false;
filterForm?.addEventListener("keydown", ({ target, key }) => {
  isKeyboardInput = true;
  if (key === "Enter" && target.matches("select")) filterForm.requestSubmit();
});
filterForm?.addEventListener("pointerdown", () => (isKeyboardInput = false));
filterForm?.addEventListener("change", () => (isKeyboardInput ? (getById("apply").hidden = false) : filterForm.requestSubmit()));
// On Back, the browser restores the last form values, which are the filters of the following page.
addEventListener("pageshow", () => filterForm?.reset());

// Record the card in the history entry, so that the browser's Back button scrolls to it.
document.querySelector(".cards")?.addEventListener("click", ({ target }) => {
  const card = target.closest("[data-id]");
  if (card) history.replaceState(null, "", `${listUrl}&at=${card.dataset.id}`);
});

const loadMoreObserver = new IntersectionObserver(
  async (entries) => {
    const loadMoreItem = entries.find((entry) => entry.isIntersecting)?.target;
    if (!loadMoreItem) return;
    loadMoreObserver.unobserve(loadMoreItem);
    try {
      const page = await fetchHtml(loadMoreItem.querySelector("a").href);
      loadMoreItem.replaceWith(...page.querySelectorAll(".cards > li"));
      observeLoadMore();
    } catch (error) {
      showProgress(error.message);
      setTimeout(() => loadMoreObserver.observe(loadMoreItem), IDLE_POLL_MILLISECONDS);
    }
  },
  { rootMargin: "800px" },
);

function observeLoadMore() {
  for (const loadMoreItem of document.querySelectorAll(".cards .load-more")) loadMoreObserver.observe(loadMoreItem);
}

/** Re-render the cards, and remove those that are no longer in the list. */
async function refreshCards() {
  const remainingCards = listCards();
  do {
    const batch = remainingCards.splice(0, MAX_CARDS_PER_REQUEST);
    const updatedPage = await fetchHtml(`/cards${rangeQuery}${batch.map((card) => `&shown=${card.dataset.id}`).join("")}`);
    for (const card of batch) if (!updatedPage.getElementById(card.id)) card.remove();
    // Replacing a menu would close it, or discard a selection that is not applied yet.
    if (filterForm?.matches(":focus-within") || getById("apply")?.hidden === false) updatedPage.querySelectorAll("label").forEach((menu) => menu.remove());
    replaceFragments(updatedPage);
  } while (remainingCards.length);
}

/** Replace the cards and return true, unless the user is among them: the layout must not shift under the pointer. */
async function loadNewCards() {
  const cards = document.querySelector(".cards");
  const isInUse = () => scrollY > 0 || cards.matches(":hover, :focus-within");
  const newCards = !isInUse() && (await fetchHtml(`/${rangeQuery}`)).querySelector(".cards");
  if (!newCards || isInUse()) return false;
  cards.dataset.stage = newCards.dataset.stage;
  cards.replaceChildren(...newCards.children);
  observeLoadMore();
  return true;
}

async function refreshList() {
  await refreshCards();
  const endQuery = document.querySelector(".cards .load-more")?.dataset.endQuery ?? "";
  const cardCount = listCards().length;
  const summary = await (await fetchResponse(`/summary${rangeQuery}${endQuery}`)).json();
  showSummary(summary);
  const emptyState = document.querySelector(".empty");
  if (!cardCount && (summary.range_count || emptyState?.dataset.stage !== summary.stage)) replacePageIfIdle(listUrl);
  else if (cardCount) {
    const hasNewCards = summary.range_count > cardCount;
    const isFilling = document.querySelector(".cards").dataset.stage === "indexing" || summary.range_count > 2 * cardCount;
    const isLoaded = hasNewCards && isFilling && (await loadNewCards());
    getById("refresh").hidden = !hasNewCards || isLoaded;
  }
  return summary.queued_count ? BUSY_POLL_MILLISECONDS : IDLE_POLL_MILLISECONDS;
}

async function pollServer() {
  let delayMilliseconds = IDLE_POLL_MILLISECONDS;
  if (!document.hidden) {
    const startTime = performance.now();
    try {
      // Back off on a slow machine, so that polling does not take CPU time from indexing.
      delayMilliseconds = Math.max(await refreshList(), MIN_DELAY_TO_REFRESH_RATIO * (performance.now() - startTime));
    } catch (error) {
      showProgress(error.message);
    }
  }
  setTimeout(pollServer, delayMilliseconds);
}

const anchorLink = getById(getById("lists").dataset.anchorId)?.querySelector("a");
anchorLink?.scrollIntoView({ block: "center" });
anchorLink?.focus({ preventScroll: true });
observeLoadMore();
pollServer();
