// Zoom and pan one image, by mouse, trackpad or fingers.

const CLOSEST = 8; // screen pixels for each of the image's
const DOUBLE_CLICK_ZOOM = 3;

export class Viewer {
  #scale = 1;
  #x = 0;
  #y = 0;
  #fitted = true;
  #pointers = new Map();

  constructor(stage, picture, readout) {
    Object.assign(this, { stage, picture, readout });
    new ResizeObserver(() => (this.#fitted ? this.fit() : this.zoom(1))).observe(stage);
    stage.addEventListener("wheel", (event) => {
      event.preventDefault();
      // A trackpad's pinch arrives as small wheel steps with ctrlKey.
      const rate = event.deltaMode ? 0.05 : event.ctrlKey ? 0.01 : 0.002;
      this.zoom(Math.exp(-event.deltaY * rate), this.#point(event));
    }, { passive: false });
    stage.addEventListener("dblclick", (event) => {
      if (this.#fitted) this.zoom(DOUBLE_CLICK_ZOOM, this.#point(event));
      else this.fit();
    });
    stage.addEventListener("pointerdown", (event) => {
      stage.setPointerCapture(event.pointerId);
      this.#pointers.set(event.pointerId, this.#point(event));
    });
    stage.addEventListener("pointermove", (event) => this.#drag(event));
    for (const end of ["pointerup", "pointercancel"]) {
      stage.addEventListener(end, (event) => this.#pointers.delete(event.pointerId));
    }
  }

  fit() {
    this.zoom(0);
  }

  // The point of the image under `about` stays there, as far as the image's edges allow.
  zoom(factor, about = { x: this.stage.clientWidth / 2, y: this.stage.clientHeight / 2 }) {
    const { naturalWidth: width, naturalHeight: height } = this.picture;
    const { clientWidth: across, clientHeight: down } = this.stage;
    if (!width || !across || !down) return;
    const whole = Math.min(across / width, down / height);
    const scale = Math.max(whole, Math.min(this.#scale * factor, CLOSEST));
    const place = (offset, pivot, size, room) => {
      const spare = room - size * scale;
      const wanted = pivot - ((pivot - offset) * scale) / this.#scale;
      return spare >= 0 ? spare / 2 : Math.min(0, Math.max(spare, wanted));
    };
    this.#x = place(this.#x, about.x, width, across);
    this.#y = place(this.#y, about.y, height, down);
    this.#scale = scale;
    this.#fitted = scale === whole;
    this.picture.style.transform = `translate(${this.#x}px, ${this.#y}px) scale(${scale})`;
    this.readout.textContent = `${Math.round(scale * 100)}%`;
  }

  #drag(event) {
    if (!this.#pointers.has(event.pointerId)) return;
    const before = this.#grip();
    this.#pointers.set(event.pointerId, this.#point(event));
    const after = this.#grip();
    this.#x += after.x - before.x;
    this.#y += after.y - before.y;
    this.zoom(before.spread ? after.spread / before.spread : 1, after);
  }

  #grip() {
    const [a, b = a] = this.#pointers.values();
    return { x: (a.x + b.x) / 2, y: (a.y + b.y) / 2, spread: Math.hypot(a.x - b.x, a.y - b.y) };
  }

  #point(event) {
    const { left, top } = this.stage.getBoundingClientRect();
    return { x: event.clientX - left, y: event.clientY - top };
  }
}
