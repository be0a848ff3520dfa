// The pictures and overlays of one video, fetched as they are needed and forgotten when far away.
const KEPT_STILLS = 40;
const KEPT_CHUNKS = 24;

function remembered(cache, key, most, make) {
  const value = cache.get(key) ?? make();
  cache.delete(key);
  cache.set(key, value);
  if (cache.size > most) cache.delete(cache.keys().next().value);
  return value;
}

export class Footage {
  constructor(url, chunk, onOverlay, blank) {
    Object.assign(this, { url, chunk, onOverlay, blank, stills: new Map(), chunks: new Map(), version: 0, times: [] });
    this.timed = this.get("times")
      .then((response) => response.arrayBuffer())
      .then((buffer) => (this.times = new Float64Array(buffer)), () => {});
  }

  async get(path, options) {
    const response = await fetch(`${this.url}/${path}`, options);
    if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
    return response;
  }

  // A paused picture comes from the reader that the models use, so it is exactly the frame that is stored.
  still(frame) {
    if (this.blank) return Promise.resolve(null);
    return remembered(this.stills, frame, KEPT_STILLS, () => {
      const picture = this.get(`frame/${frame}`).then((response) => response.blob()).then(createImageBitmap);
      picture.catch(() => this.stills.delete(frame));
      return picture;
    });
  }

  // The frame whose timestamp is nearest.
  frameAt(seconds) {
    let [low, high] = [0, this.times.length - 1];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (seconds > (this.times[middle] + this.times[middle + 1]) / 2) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  // Overlays of another version are fetched again, and so are those that failed.
  expect(version) {
    this.version = version;
    this.chunks.forEach((entry) => (entry.failed = false));
  }

  knows(frame) {
    return this.chunks.get(frame - (frame % this.chunk))?.version === this.version;
  }

  // What is known to lie on a frame. Anything missing or out of date is fetched, and `onOverlay` is called.
  shapes(frame) {
    const first = frame - (frame % this.chunk);
    const entry = remembered(this.chunks, first, KEPT_CHUNKS, () => ({ frames: {} }));
    if (entry.version !== this.version && !entry.loading && !entry.failed) {
      const version = this.version;
      entry.loading = this.get(`overlay/${first}/${first + this.chunk - 1}`)
        .then((response) => response.json())
        .then((frames) => (version === this.version || !entry.version) && Object.assign(entry, { frames, version }))
        .catch(() => (entry.failed = true))
        .then(() => (entry.loading = null))
        .then(this.onOverlay);
    }
    return entry.frames[frame] ?? [];
  }

  replace(frame, shapes) {
    const entry = this.chunks.get(frame - (frame % this.chunk));
    if (entry) entry.frames[frame] = shapes;
  }
}

// A mask's run lengths as a small picture: translucent inside, solid along its edge.
export function maskPicture({ box: [x0, y0, x1, y1], runs, colour }) {
  const [width, height] = [x1 - x0 + 1, y1 - y0 + 1];
  const set = new Uint8Array(width * height);
  let at = 0;
  runs.forEach((run, index) => set.fill(index % 2, at, (at += run)));
  const image = new ImageData(width, height);
  const pixels = new Uint32Array(image.data.buffer);
  const rgb = parseInt(colour.slice(5, 7) + colour.slice(3, 5) + colour.slice(1, 3), 16);
  for (at = 0; at < set.length; at++) {
    if (!set[at]) continue;
    const x = at % width;
    const inner = x > 0 && x < width - 1 && set[at - 1] && set[at + 1] && set[at - width] && set[at + width];
    pixels[at] = rgb | ((inner ? 70 : 255) << 24);
  }
  const canvas = new OffscreenCanvas(width, height);
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas.transferToImageBitmap();
}
