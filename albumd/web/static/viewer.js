// The zoomable image viewer. SVG user units are pixels of the upright, full-size image, and zooming changes only the
// viewBox, so the screen matrix maps a click to the correct pixel at any zoom and preview size.

// Screen pixels per image pixel.
const MAX_SCALE = 12;
const ZOOM_STEP = 1.8;
const WHEEL_PX_PER_DOUBLING = 350;
const PINCH_GAIN = 5;
// A touch always moves slightly.
const MAX_TAP_MOVEMENT_PX = 6;
// The maximum distance between a click and its pupil, in screen pixels.
const MAX_CLICK_DISTANCE_PX = { mouse: 24, touch: 36 };
const BOX_MARGIN_SCALE = 2;

/** Pan, zoom and click handling for one SVG image. */
export class Viewer {
  #canvas;
  #imageBounds;
  #view;
  #pointers = new Map();
  #dragPx = 0;

  /** `onPoint({ x, y, max_distance_px })`, if given, is called for each click on the image that is not a drag. */
  constructor(canvas, onPoint) {
    const { x, y, width, height } = canvas.viewBox.baseVal;
    this.#canvas = canvas;
    this.#imageBounds = { x, y, width, height };
    this.#view = { x: x + width / 2, y: y + height / 2, zoom: 1 };
    new ResizeObserver(() => this.#renderView()).observe(canvas.parentElement);

    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      // A touchpad pinch is reported as small wheel events with `ctrlKey` set.
      this.zoomBy(2 ** ((-event.deltaY * (event.ctrlKey ? PINCH_GAIN : 1)) / WHEEL_PX_PER_DOUBLING), this.#getImagePoint(event));
    }, { passive: false });
    canvas.addEventListener("dblclick", (event) => {
      if (!this.isPointing) this.#view.zoom > 1 ? this.zoomToFit() : this.zoomBy(ZOOM_STEP ** 2, this.#getImagePoint(event));
    });
    canvas.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      canvas.setPointerCapture(event.pointerId);
      this.#dragPx = this.#pointers.size ? Infinity : 0;
      this.#pointers.set(event.pointerId, event);
    });
    canvas.addEventListener("pointermove", (event) => this.#handleDrag(event));
    canvas.addEventListener("pointercancel", (event) => this.#pointers.delete(event.pointerId));
    canvas.addEventListener("pointerup", (event) => {
      if (!this.#pointers.delete(event.pointerId) || this.#dragPx > MAX_TAP_MOVEMENT_PX || !onPoint) return;
      const point = this.#getImagePoint(event);
      if (point.x >= x && point.y >= y && point.x < x + width && point.y < y + height) {
        const screenPx = MAX_CLICK_DISTANCE_PX[event.pointerType === "touch" ? "touch" : "mouse"];
        onPoint({ x: point.x, y: point.y, max_distance_px: screenPx / this.#getScale() });
      }
    });
  }

  get isPointing() {
    return this.#canvas.classList.contains("pointing");
  }

  set isPointing(isEnabled) {
    this.#canvas.classList.toggle("pointing", isEnabled);
  }

  /** The view's centre, as fractions of the image size, and its zoom. User changes dispatch "viewchange". */
  get view() {
    const { x, y, zoom } = this.#view;
    return { x: x / this.#imageBounds.width, y: y / this.#imageBounds.height, zoom };
  }

  set view({ x, y, zoom }) {
    this.#view = { x: x * this.#imageBounds.width, y: y * this.#imageBounds.height, zoom };
    this.#renderView();
  }

  zoomIn = () => this.zoomBy(ZOOM_STEP);
  zoomOut = () => this.zoomBy(1 / ZOOM_STEP);
  zoomToFit = () => this.zoomBy(0);
  zoomToActualSize = () => this.zoomBy(1 / this.#getScale());

  /** Multiply the zoom by `factor`, keeping the image point `anchor` fixed on the screen. */
  zoomBy(factor, anchor = this.#view) {
    const { x, y, zoom } = this.#view;
    const newZoom = this.#clampZoom(zoom * factor);
    const ratio = zoom / newZoom;
    this.#view = { x: anchor.x + (x - anchor.x) * ratio, y: anchor.y + (y - anchor.y) * ratio, zoom: newZoom };
    this.#commitView();
  }

  /** Centre the view on a box in image pixels, which fills 1 / `marginScale` of it. */
  zoomToBox(x, y, width, height, marginScale = BOX_MARGIN_SCALE) {
    const viewport = this.#canvas.getBoundingClientRect();
    const scale = Math.min(viewport.width / width, viewport.height / height) / marginScale;
    this.#view = { x: x + width / 2, y: y + height / 2, zoom: this.#clampZoom(scale / this.#getFitScale()) };
    this.#commitView();
  }

  #clampZoom(zoom) {
    return Math.max(1, Math.min(zoom, MAX_SCALE / this.#getFitScale()));
  }

  #getScale() {
    return this.#getFitScale() * this.#view.zoom;
  }

  #getFitScale() {
    const viewport = this.#canvas.getBoundingClientRect();
    return Math.min(viewport.width / this.#imageBounds.width, viewport.height / this.#imageBounds.height);
  }

  #getImagePoint({ clientX, clientY }) {
    return new DOMPoint(clientX, clientY).matrixTransform(this.#canvas.getScreenCTM().inverse());
  }

  #handleDrag(event) {
    const previousEvent = this.#pointers.get(event.pointerId);
    if (!previousEvent) return;
    this.#pointers.set(event.pointerId, event);
    const getDistance = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
    this.#dragPx += getDistance(previousEvent, event);
    const otherPointer = [...this.#pointers.values()].find((pointer) => pointer !== event);
    if (otherPointer) {
      return this.zoomBy(getDistance(event, otherPointer) / Math.max(1, getDistance(previousEvent, otherPointer)), this.#getImagePoint(otherPointer));
    }
    const [source, target] = [this.#getImagePoint(previousEvent), this.#getImagePoint(event)];
    this.#view.x += source.x - target.x;
    this.#view.y += source.y - target.y;
    this.#commitView();
  }

  #commitView() {
    this.#renderView();
    this.#canvas.dispatchEvent(new Event("viewchange"));
  }

  #renderView() {
    const [canvas, imageBounds, view] = [this.#canvas, this.#imageBounds, this.#view];
    const viewport = canvas.getBoundingClientRect();
    const scale = this.#getScale();
    if (!scale) return;
    const [width, height] = [viewport.width / scale, viewport.height / scale];
    view.x = clampCentre(view.x, width, imageBounds.x, imageBounds.width);
    view.y = clampCentre(view.y, height, imageBounds.y, imageBounds.height);
    canvas.setAttribute("viewBox", [view.x - width / 2, view.y - height / 2, width, height].join(" "));
    canvas.style.setProperty("--pixel", 1 / scale);
    canvas.classList.toggle("zoomed", view.zoom > 1);

    const detail = canvas.querySelector("[data-detail]");
    if (detail && view.zoom > 1 && !detail.hasAttribute("href")) detail.setAttribute("href", detail.dataset.detail);
  }
}

/** Clamp `centre` so that a view of `length` covers as much of the image as possible. */
function clampCentre(centre, length, imageStart, imageLength) {
  const halfLength = Math.min(length, imageLength) / 2;
  return Math.max(imageStart + halfLength, Math.min(centre, imageStart + imageLength - halfLength));
}
