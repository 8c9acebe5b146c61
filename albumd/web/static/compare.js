// The before/after sliders. A hidden range input holds each one's value, for keyboards and screen readers.

// The default split is left of both eyes, because a half-shown correction looks like a wink.
const DEFAULT_SPLIT_PERCENT = 14;
const ANIMATION_MILLISECONDS = 650;
// Within this distance of an edge, the label of the hidden side is removed.
const EDGE_PERCENT = 8;

const adjustedSliders = new WeakSet();

function setSplit(slider, percent) {
  const input = slider.querySelector("input");
  input.value = percent;
  slider.style.setProperty("--split", `${input.value}%`);
  slider.classList.toggle("all-before", input.valueAsNumber > 100 - EDGE_PERCENT);
  slider.classList.toggle("all-after", input.valueAsNumber < EDGE_PERCENT);
}

function setManualSplit(slider, percent) {
  adjustedSliders.add(slider);
  setSplit(slider, percent);
}

/** Animate once from before to after, because motion makes the difference easier to see. */
async function animateSlider(slider) {
  if (matchMedia("(prefers-reduced-motion: reduce)").matches) return setSplit(slider, DEFAULT_SPLIT_PERCENT);
  setSplit(slider, 100);
  await Promise.allSettled([...slider.querySelectorAll("img")].map((image) => image.decode()));
  const startTime = await new Promise(requestAnimationFrame);
  for (let progress = 0; progress < 1; ) {
    progress = Math.min(1, ((await new Promise(requestAnimationFrame)) - startTime) / ANIMATION_MILLISECONDS);
    if (adjustedSliders.has(slider)) return;
    setSplit(slider, 100 + (DEFAULT_SPLIT_PERCENT - 100) * progress * progress * (3 - 2 * progress));
  }
}

/** Attach the input handlers of `slider` and start its animation. */
export function initialiseSlider(slider) {
  const trackPointer = ({ clientX }) => {
    const { left, width } = slider.getBoundingClientRect();
    setManualSplit(slider, (100 * (clientX - left)) / width);
  };
  slider.addEventListener("input", ({ target }) => setManualSplit(slider, target.value));
  slider.addEventListener("pointerdown", (event) => slider.setPointerCapture(event.pointerId));
  slider.addEventListener("pointermove", (event) => slider.hasPointerCapture(event.pointerId) && trackPointer(event));
  slider.addEventListener("click", trackPointer);
  animateSlider(slider);
}

/** Move every slider to the end that shows the less visible side. */
export function flipSliders() {
  const sliders = [...document.querySelectorAll(".compare")];
  const percent = sliders[0]?.querySelector("input").valueAsNumber < 50 ? 100 : 0;
  for (const slider of sliders) setManualSplit(slider, percent);
}
